//! A simple document, and its three renderings. Each treats all text as text.

use console::style;

use crate::terminal::tame;

enum Block {
    Heading(String),
    Text(String),
    Item(String),
    /// These belong to the item above them.
    Detail(String),
    Evidence(String),
    Command(String),
}

pub struct Page {
    title: String,
    blocks: Vec<Block>,
}

impl Page {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    fn push(&mut self, block: fn(String) -> Block, text: impl Into<String>) -> &mut Self {
        self.blocks.extend(Some(text.into()).filter(|text| !text.trim().is_empty()).map(block));
        self
    }

    /// It is shown only if something follows it.
    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.blocks.pop_if(|last| matches!(last, Block::Heading(_)));
        self.push(Block::Heading, text)
    }

    pub fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Text, text)
    }

    pub fn item(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Item, text)
    }

    pub fn items(&mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        texts.into_iter().fold(self, Self::item)
    }

    pub fn detail(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Detail, text)
    }

    pub fn evidence(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Evidence, text)
    }

    pub fn command(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Command, text)
    }

    fn render(&self, title: String, block: impl Fn(&Block) -> String) -> String {
        let shown = self.blocks.len() - usize::from(matches!(self.blocks.last(), Some(Block::Heading(_))));
        [title].into_iter().chain(self.blocks[..shown].iter().map(block)).collect::<Vec<_>>().join("\n")
    }

    /// Coloured if standard output is a terminal.
    pub fn terminal(&self) -> String {
        let indent =
            |text: &str, by: &str| tame(text).lines().map(|line| format!("{by}{line}")).collect::<Vec<_>>().join("\n");
        self.render(style(tame(&self.title)).bold().to_string(), |block| match block {
            Block::Heading(text) => format!("\n{}", style(tame(text)).bold()),
            Block::Text(text) => tame(text),
            Block::Item(text) => indent(text, "  "),
            Block::Detail(text) => style(indent(text, "      ")).dim().to_string(),
            Block::Evidence(text) => indent(text, "      | "),
            Block::Command(text) => style(indent(text, "      $ ")).cyan().to_string(),
        })
    }

    pub fn print(&self) {
        crate::terminal::print(&self.terminal());
    }

    pub fn markdown(&self) -> String {
        let escape = |text: &str| {
            // A mention or `fixes #1` in a pull request's body would act on the forge.
            let escaped = |c: char| match c {
                '@' | '#' => format!("{c}\u{2060}"),
                _ if "\\`*_[]<>&|~".contains(c) => format!("\\{c}"),
                _ => c.into(),
            };
            store::text::line(text, usize::MAX).chars().map(escaped).collect::<String>()
        };
        let fence = |text: &str| {
            let ticks = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!("{ticks}\n{}\n{ticks}", tame(text))
                .lines()
                .map(|line| format!("  {line}\n"))
                .collect::<String>()
                .trim_end()
                .to_owned()
        };
        self.render(format!("# {}", escape(&self.title)), |block| match block {
            Block::Heading(text) => format!("\n## {}\n", escape(text)),
            Block::Text(text) => format!("\n{}", escape(text)),
            Block::Item(text) => format!("- {}", escape(text)),
            Block::Detail(text) => format!("  - {}", escape(text)),
            Block::Evidence(text) | Block::Command(text) => fence(text),
        })
    }

    /// One file, with no script and no outside request.
    pub fn html(&self) -> String {
        let escape = |text: &str| tame(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let title = escape(&self.title);
        let head = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <title>{title}</title><style>{}</style><h1>{title}</h1>",
            include_str!("report.css")
        );
        self.render(head, |block| match block {
            Block::Heading(text) => format!("<h2>{}</h2>", escape(text)),
            Block::Text(text) => format!("<p>{}</p>", escape(text)),
            Block::Item(text) => format!("<p class=item>{}</p>", escape(text)),
            Block::Detail(text) => format!("<p class=detail>{}</p>", escape(text)),
            Block::Evidence(text) => format!("<pre>{}</pre>", escape(text)),
            Block::Command(text) => format!("<code>{}</code>", escape(text)),
        })
    }
}
