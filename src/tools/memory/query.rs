//! Matching a query against text, in languages written with spaces and without.

/// Words that a question has and its answer need not.
const FILLER: &[&str] = &[
    "a", "about", "an", "and", "are", "did", "do", "does", "for", "how", "i", "in", "is", "it",
    "my", "of", "on", "or", "our", "the", "to", "was", "we", "what", "what's", "when", "where",
    "which", "who", "why",
];
const CHINESE_FILLER: &[&str] = &[
    "为什么",
    "什么",
    "怎么",
    "如何",
    "多少",
    "哪里",
    "请问",
    "我们",
    "的",
    "是",
    "吗",
    "呢",
    "了",
];

enum Term {
    Word(String),
    /// Characters of a script without spaces, where a word's ends are not known.
    Run(Vec<char>),
}

pub(super) struct Query {
    phrase: String,
    terms: Vec<Term>,
}

impl Query {
    pub fn new(text: &str) -> Query {
        let phrase = fold(text.trim());
        let spaced =
            CHINESE_FILLER.iter().fold(phrase.clone(), |text, word| text.replace(word, " "));
        let mut terms = split(&spaced);
        terms.retain(|term| !matches!(term, Term::Word(word) if FILLER.contains(&word.as_str())));
        Query { phrase, terms }
    }

    /// How well `text` answers, from 1 up. None unless it has the whole query or more than half of its terms.
    pub fn score(&self, text: &str) -> Option<u32> {
        let text = fold(text);
        if has_word(&text, &self.phrase) {
            return Some(1001);
        }
        let (mut found, mut total) = (0, 0);
        for term in &self.terms {
            // Two characters of a run weigh as much as a word.
            let (has, weight) = match term {
                Term::Word(word) => (2 * usize::from(has_word(&text, stem(word))), 2),
                Term::Run(run) => (covered(&text, run), run.len()),
            };
            found += has;
            total += weight;
        }
        (2 * found > total).then(|| (1000 * found / total) as u32)
    }
}

/// Lower case, with full-width letters and digits made plain.
fn fold(text: &str) -> String {
    let plain = |c| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        _ => c,
    };
    text.chars().map(plain).flat_map(char::to_lowercase).collect()
}

/// Han, kana and hangul.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

fn split(text: &str) -> Vec<Term> {
    let runs = text.split(|c| !is_unspaced(c)).filter(|run| !run.is_empty());
    let words = text
        .split(|c: char| c.is_whitespace() || is_unspaced(c) || ",;、。".contains(c))
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty());
    let runs = runs.map(|run| Term::Run(run.chars().collect()));
    runs.chain(words.map(|word| Term::Word(word.into()))).collect()
}

fn stem(word: &str) -> &str {
    let stems =
        ["'s", "ing", "ed", "es", "s"].iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() >= 3).unwrap_or(word)
}

/// A short word must start one of the text's: "cat" is not in "education".
fn has_word(text: &str, word: &str) -> bool {
    let anywhere = word.len() >= 5 || !word.starts_with(|c: char| c.is_ascii_alphanumeric());
    let starts = |at: usize| !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
    text.match_indices(word).any(|(at, _)| anywhere || starts(at))
}

/// How many of the run's characters are in a pair that the text has too.
fn covered(text: &str, run: &[char]) -> usize {
    if let [only] = run {
        return usize::from(text.contains(*only));
    }
    let mut seen = vec![false; run.len()];
    for (at, pair) in run.windows(2).enumerate() {
        if text.contains(&String::from_iter(pair)) {
            seen[at..at + 2].fill(true);
        }
    }
    seen.into_iter().filter(|seen| *seen).count()
}

#[cfg(test)]
mod tests {
    use super::Query;

    #[test]
    fn queries_find_what_answers_them_and_nothing_else() {
        for (query, text, found) in [
            ("password", "The DB Password is in the vault", true),
            ("what are the deploy passwords?", "deployment password: ask Li", true),
            ("cat", "education", false),
            ("canary-beta", "canary-alpha", false),
            ("internal secret", "a public secret", false),
            ("密码", "数据库的密码是蓝鲸", true),
            ("鲸", "数据库的密码是蓝鲸", true),
            ("数据库密码是什么？", "数据库的密码是蓝鲸", true),
            ("内部密码", "公开密码", false),
            ("密码", "秘密的代码", false),
            ("ＶＰＮ地址", "公司vpn的地址", true),
            ("the", "the end", true),
            ("the", "an end", false),
            ("", "anything", true),
        ] {
            assert_eq!(Query::new(query).score(text).is_some(), found, "{query:?} in {text:?}");
        }
    }

    #[test]
    fn a_closer_match_scores_higher() {
        let query = Query::new("staging database password");
        let scores =
            ["staging database password", "password of staging's database", "database password"]
                .map(|text| query.score(text));
        assert!(scores[0] > scores[1] && scores[1] > scores[2] && scores[2].is_some());
    }
}
