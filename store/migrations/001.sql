-- Times are milliseconds since 1970. Columns named for a struct hold its JSON.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO facts VALUES ('identity', json_quote(lower(hex(randomblob(16))))), ('queue_version', '0');

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    status TEXT NOT NULL,
    reason TEXT,
    spec TEXT NOT NULL,
    priority INTEGER NOT NULL,
    origin TEXT NOT NULL,
    source TEXT,
    key TEXT,
    position INTEGER,
    imported TEXT,
    guess TEXT,
    claimed INTEGER,
    actual_minutes REAL NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL
);
CREATE INDEX tasks_by_status ON tasks (status, priority, id);
CREATE INDEX tasks_by_source ON tasks (source);
CREATE INDEX tasks_by_key ON tasks (key);
CREATE INDEX claimed_tasks ON tasks (id) WHERE claimed IS NOT NULL;
CREATE VIRTUAL TABLE task_words USING fts5 (words, content = '', contentless_delete = 1);

CREATE TABLE dependencies (
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    prerequisite INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    -- Set when the backlog file names it, so that importing again leaves the others alone.
    imported INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (task, prerequisite)
) WITHOUT ROWID;
CREATE INDEX dependents ON dependencies (prerequisite);

CREATE TABLE filings (
    task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
    parent INTEGER,
    run INTEGER NOT NULL,
    kind TEXT NOT NULL
);
CREATE INDEX filings_by_parent ON filings (parent, kind);
CREATE INDEX filings_by_run ON filings (run);

CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    at INTEGER NOT NULL
);
CREATE INDEX notes_by_task ON notes (task);

CREATE TABLE progress (task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE, progress TEXT NOT NULL);

CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs,
    task INTEGER REFERENCES tasks ON DELETE SET NULL,
    kind TEXT NOT NULL,
    round INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER,
    cost REAL NOT NULL DEFAULT 0,
    result TEXT NOT NULL DEFAULT '',
    detail TEXT NOT NULL DEFAULT '',
    -- An agent's answer, from its arrival until the scheduler has acted on it.
    outcome TEXT
);
CREATE INDEX jobs_by_run ON jobs (run);
CREATE INDEX jobs_by_task ON jobs (task);
CREATE INDEX open_jobs ON jobs (id) WHERE ended IS NULL;

CREATE TABLE quota (run INTEGER NOT NULL REFERENCES runs, at INTEGER NOT NULL, five_hour REAL, week REAL,
    PRIMARY KEY (run, at)) WITHOUT ROWID;

CREATE TABLE sessions (run INTEGER NOT NULL REFERENCES runs, number INTEGER NOT NULL, handoff TEXT NOT NULL,
    PRIMARY KEY (run, number));

CREATE TABLE landings (
    id TEXT PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    run INTEGER NOT NULL REFERENCES runs,
    branch TEXT NOT NULL,
    state TEXT NOT NULL,
    landing TEXT NOT NULL
);
CREATE INDEX landings_by_task ON landings (task);
CREATE INDEX landings_by_run ON landings (run);
CREATE INDEX landings_by_state ON landings (state, branch);

CREATE TABLE passes (tree TEXT NOT NULL, gates TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (tree, gates)) WITHOUT ROWID;

CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT NOT NULL, reply TEXT);

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    decision TEXT NOT NULL,
    standing TEXT NOT NULL,
    task INTEGER REFERENCES tasks ON DELETE SET NULL,
    supersedes INTEGER,
    at INTEGER NOT NULL
);
CREATE INDEX decisions_by_standing ON decisions (standing, id);
CREATE INDEX decisions_by_task ON decisions (task);
CREATE VIRTUAL TABLE decision_words USING fts5 (words, content = '', contentless_delete = 1);

CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL,
    paths TEXT NOT NULL,
    task INTEGER REFERENCES tasks ON DELETE SET NULL,
    version INTEGER NOT NULL DEFAULT 1,
    updated INTEGER NOT NULL,
    used INTEGER
);
CREATE INDEX memories_by_text ON memories (text);
CREATE VIRTUAL TABLE memory_words USING fts5 (words, content = '', contentless_delete = 1);
CREATE TABLE scopes (
    prefix TEXT NOT NULL,
    memory INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    pattern TEXT NOT NULL,
    PRIMARY KEY (prefix, memory, pattern)
) WITHOUT ROWID;
CREATE INDEX scopes_by_memory ON scopes (memory);

-- Knowledge that was brought in from a file. The other columns are set where edits to that file are followed.
CREATE TABLE imports (origin TEXT PRIMARY KEY, digest TEXT, memory INTEGER) WITHOUT ROWID;

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL UNIQUE,
    name TEXT,
    handoff TEXT,
    started INTEGER NOT NULL,
    saved INTEGER,
    seen INTEGER NOT NULL,
    live INTEGER NOT NULL DEFAULT 0,
    news INTEGER NOT NULL,
    tool_call TEXT,
    edits INTEGER NOT NULL DEFAULT 0,
    last_edit TEXT,
    reminded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX conversations_by_seen ON conversations (seen);
CREATE INDEX conversations_by_saved ON conversations (saved);
CREATE INDEX conversations_by_tool_call ON conversations (tool_call);

CREATE TABLE served (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    item TEXT NOT NULL,
    PRIMARY KEY (conversation, item)
) WITHOUT ROWID;

CREATE TABLE news (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER,
    decision INTEGER REFERENCES decisions ON DELETE CASCADE,
    fact TEXT,
    at INTEGER NOT NULL
);
CREATE INDEX news_by_decision ON news (decision);

CREATE TABLE sections (name TEXT PRIMARY KEY, section TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE links (
    section TEXT NOT NULL REFERENCES sections ON DELETE CASCADE ON UPDATE CASCADE,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    PRIMARY KEY (section, task)
) WITHOUT ROWID;
CREATE INDEX links_by_task ON links (task);
