//! Turns prose and code into search terms: stemmed words, split identifiers and CJK bigrams.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::Result;
use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use crate::Store;

const MOST_QUERY_TERMS: usize = 32;
const MOST_REMEMBERED: usize = 14_000;
/// A term in more rows than this says little, and costs the most to rank.
const COMMON: u32 = 250;

/// Words that say nothing about a subject, and Korean particles and endings. Spaces delimit each.
const FILLER: &str = " a about add after again all also always am an and any are around as at be because been before \
being but by can could did do does doing don done each for from get give go goes going good had has have he her here \
him his how i if in instead into is it its just keep let like ll make may me might more most must my need needs never \
new next no not now of off ok okay on once one only or other our out over please re s same see seem seems she should \
so some still such t take than thank thanks that the their them then there these they thing this those to too under \
up us use used uses using ve very want was way we well were what when where which while who why will with without \
work would yes yet you your 한다 하는 하고 하지 해야 해서 해도 하면 하며 하여 해줘 해주 주세 세요 에서 으로 에는 에게 \
까지 부터 이다 있다 있어 있는 없다 없이 않는 는다 된다 되는 되나 나요 어요 아요 니다 합니 습니 어떻 떻게 어느 어디 어야 아야 언제 방법 \
항상 반드 드시 계속 진행 사용 추가 다음 때만 때는 말고 追加 使用 方法 場合 必要 ";

/// Words of nearly every programming conversation. They support a match, but cannot make one.
const EVERYDAY: &str = "app bug build chang check code commit data error explain file fix function line list name page project run \
set show test type updat user valu variabl write 테스 파일 함수 변수 코드 이름 화면 설명 실행 수정 확인 오류 에러 데이 \
テスト ファイル コード データ ユーザー エラー コミット ビルド アップデート 実行 画面 変数 関数 説明 処理 修正 確認 名前 更新";

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub text: String,
    /// How much of a word it stands for.
    pub weight: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Spaced,
    Hangul,
    Han,
    Katakana,
    /// Punctuation, and hiragana, which is nearly all grammar.
    Gap,
}

fn script(c: char) -> Script {
    match c {
        '가'..='힣' => Script::Hangul,
        '一'..='鿿' | '々' => Script::Han,
        'ァ'..='ヺ' | 'ー' => Script::Katakana,
        'ぁ'..='ゟ' => Script::Gap,
        _ if c.is_alphanumeric() => Script::Spaced,
        _ => Script::Gap,
    }
}

/// The distinct terms of a text, in order.
pub fn terms(text: &str) -> Vec<Term> {
    let chars: Vec<char> = if text.is_ascii() { text.chars().collect() } else { text.nfkc().collect() };
    let (mut terms, mut seen) = (Vec::new(), FxHashSet::default());
    let mut keep = |word: String, weight: f64| {
        if let Some(term) = term(word).filter(|term| seen.insert(term.text.clone())) {
            terms.push(Term { weight: weight * term.weight, ..term });
        }
    };
    for run in chars.chunk_by(|a, b| script(*a) == script(*b) && !(a.is_lowercase() && b.is_uppercase())) {
        let bigrams = run.windows(2).map(|pair| pair.iter().collect::<String>());
        match script(run[0]) {
            Script::Spaced => keep(run.iter().flat_map(|c| c.to_lowercase()).collect(), 1.0),
            // A Korean word starts with its stem and ends with its grammar.
            Script::Hangul => bigrams.enumerate().for_each(|(n, pair)| keep(pair, if n == 0 { 1.0 } else { 0.4 })),
            Script::Han if run.len() == 1 => keep(run[0].into(), 0.3),
            Script::Han => bigrams.enumerate().for_each(|(n, pair)| keep(pair, if n % 2 == 0 { 1.0 } else { 0.4 })),
            Script::Katakana => {
                let share = emphasis(&run.iter().collect::<String>()) / (run.len() - 1) as f64;
                bigrams.for_each(|pair| keep(pair, share));
            }
            Script::Gap => {}
        }
    }
    terms
}

/// `None` for filler. Stemming would be most of a large import's time, and words repeat, so they are remembered.
fn term(word: String) -> Option<Term> {
    thread_local!(static KNOWN: RefCell<FxHashMap<String, Option<Term>>> = RefCell::default());
    let make = |word: &String| {
        let text = Stemmer::create(Algorithm::English).stem(word).into_owned();
        (!is_filler(word)).then(|| Term { weight: emphasis(&text), text })
    };
    KNOWN.with_borrow_mut(|known| {
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.entry(word).or_insert_with_key(make).clone()
    })
}

fn is_filler(word: &str) -> bool {
    static WORDS: std::sync::LazyLock<HashSet<&str>> = std::sync::LazyLock::new(|| FILLER.split(' ').collect());
    WORDS.contains(word)
}

fn emphasis(word: &str) -> f64 {
    static WORDS: std::sync::LazyLock<HashSet<&str>> = std::sync::LazyLock::new(|| EVERYDAY.split(' ').collect());
    if WORDS.contains(word) { 0.45 } else { 1.0 }
}

pub(crate) fn indexed(text: &str) -> String {
    terms(text).into_iter().map(|term| term.text).collect::<Vec<_>>().join(" ")
}

fn weight<'a>(terms: impl IntoIterator<Item = &'a Term>) -> f64 {
    terms.into_iter().map(|term| term.weight).sum()
}

fn shared(a: &[Term], b: &[Term]) -> f64 {
    weight(a.iter().filter(|term| b.iter().any(|other| other.text == term.text)))
}

/// Whether `text` is about what `query` is about, rather than merely the best of a bad lot.
pub(crate) fn fits(query: &[Term], text: &str) -> bool {
    let text = terms(text);
    let (shared, asked, said) = (shared(query, &text), weight(query), weight(&text));
    // The longer the query, the more words it shares with anything by chance.
    let enough = (1.0 + asked / 20.0).min(said * 0.4).max(1.4);
    shared >= enough || (shared >= 0.99 && shared >= 0.33 * asked)
}

/// The share of two texts' terms that both have.
pub(crate) fn likeness(a: &str, b: &str) -> f64 {
    let (a, b) = (terms(a), terms(b));
    let both = shared(&a, &b);
    both / (weight(&a) + weight(&b) - both).max(f64::EPSILON)
}

/// Whether two titles ask for the same thing.
pub(crate) fn same_request(a: &str, b: &str) -> bool {
    /// Too small to search for, but each can turn a request round.
    const TURNING: [&str; 14] =
        ["on", "off", "up", "out", "over", "under", "no", "not", "never", "without", "before", "after", "from", "only"];
    let small = |title: &str| {
        let (title, counts) = (title.to_lowercase(), |word: &&str| word.len() == 1 || TURNING.contains(word));
        title.split(|c: char| !c.is_alphanumeric()).filter(counts).collect::<String>()
    };
    // "CSV to JSON" has the words of "JSON to CSV".
    let order = |title: &str, other: &str| {
        let other = terms(other);
        terms(title).into_iter().filter(|term| other.contains(term)).collect::<Vec<_>>()
    };
    a.trim().eq_ignore_ascii_case(b.trim())
        || (likeness(a, b) >= 0.85 && small(a) == small(b) && order(a, b) == order(b, a))
}

impl Store {
    /// The rows of a full-text table that match best, by BM25.
    pub(crate) fn ranked(&self, table: &str, query: &[Term], most: u32) -> Result<Vec<u32>> {
        let count = format!("SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT {COMMON})");
        let mut found = Vec::new();
        for term in query.iter().take(3 * MOST_QUERY_TERMS) {
            let quoted = format!("\"{}\"", term.text);
            found.extend(self.value::<u32>(&count, [&quoted])?.filter(|rows| *rows > 0).map(|rows| (rows, quoted)));
        }
        found.sort();
        // Rarest first, until there are as many rows as can be ranked in a millisecond or two.
        let mut rows = 0;
        let affordable = |(count, _): &&(u32, String)| {
            rows += count;
            *count < COMMON && rows <= 4 * COMMON
        };
        let rare: Vec<&str> =
            found.iter().take(MOST_QUERY_TERMS).take_while(affordable).map(|(_, term)| &**term).collect();
        let select = format!("SELECT rowid FROM {table} WHERE {table} MATCH ?");
        if !rare.is_empty() {
            return self.values(&format!("{select} ORDER BY rank LIMIT ?"), (rare.join(" OR "), most));
        }
        // Only common terms: the newest rows that have as many of them as possible.
        let common: Vec<&str> = found.iter().take(4).map(|(_, term)| &**term).collect();
        for count in (1..=common.len()).rev() {
            let rows =
                self.values(&format!("{select} ORDER BY rowid DESC LIMIT ?"), (common[..count].join(" "), most))?;
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_a_word_meet() {
        assert_eq!(indexed("loadUserProfiles"), indexed("load_user_profile"));
        assert_eq!(indexed("the Migrations"), indexed("migration"));
        assert_eq!(indexed("ＡＢＣ"), "abc");
        assert!(fits(&terms("인증을 갱신"), "인증 토큰은 한 시간마다 갱신한다"));
        assert!(fits(&terms("認証が切れる"), "認証は毎時更新する"));
        assert!(!fits(&terms("run the tests"), "Browser tests are flaky when they sleep"));
        assert!(!fits(&terms("rename the sidebar colour token"), "Never log access tokens or passwords"));
    }

    #[test]
    fn requests_that_differ_in_one_word_stay_apart() {
        assert!(same_request("Add the missing parser", "add missing parsers"));
        assert!(!same_request("Add the CSV parser", "Add the JSON parser"));
        assert!(!same_request("Build part a", "Build part i"));
        assert!(!same_request("Turn on caching", "Turn off caching"));
        assert!(!same_request("Convert CSV to JSON", "Convert JSON to CSV"));
    }
}
