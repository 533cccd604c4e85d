use regex::RegexBuilder;

use super::{Filter, Selector, Test};

const MAX_LENGTH: usize = 8 << 10;
const MAX_DEPTH: usize = 32;
/// Each level multiplies the work.
const MAX_LOOP_DEPTH: usize = 3;
const MAX_PATTERNS: usize = 32;

pub(super) fn filter(text: &str) -> Result<Filter, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("it is longer than {} KiB", MAX_LENGTH >> 10));
    }
    let mut parser = Parser { rest: text, loops: 0, patterns: 0 };
    let filter = parser.alternatives(0)?;
    if parser.rest.trim().is_empty() { Ok(filter) } else { Err(parser.expected("and, or, or the end")) }
}

struct Parser<'a> {
    rest: &'a str,
    loops: usize,
    patterns: usize,
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_-/.".contains(letter)
}

impl Parser<'_> {
    fn expected(&self, what: &str) -> String {
        format!("expected {what} at {:?}", self.rest.trim().chars().take(24).collect::<String>())
    }

    /// Takes a mark or a whole word, if it comes next.
    fn eat(&mut self, token: &str) -> bool {
        let is_whole = |rest: &&str| !token.ends_with(is_word_letter) || !rest.starts_with(is_word_letter);
        self.rest.trim_start().strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn alternatives(&mut self, depth: usize) -> Result<Filter, String> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.eat("or") {
            let mut conditions = Vec::new();
            while conditions.is_empty() || self.eat("and") {
                conditions.push(self.condition(depth + 1)?);
            }
            alternatives.push(Filter::All(conditions));
        }
        Ok(Filter::Any(alternatives))
    }

    fn condition(&mut self, depth: usize) -> Result<Filter, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        if self.eat("not") {
            Ok(Filter::Not(Box::new(self.condition(depth + 1)?)))
        } else if self.eat("(") {
            let inner = self.alternatives(depth)?;
            self.expect(")").map(|()| inner)
        } else if let Some(word) = ["any", "all"].into_iter().find(|word| self.eat(word)) {
            self.each(word == "all", depth)
        } else {
            self.test()
        }
    }

    fn each(&mut self, is_all: bool, depth: usize) -> Result<Filter, String> {
        self.loops += 1;
        if self.loops > MAX_LOOP_DEPTH {
            return Err(format!("any and all nest more than {MAX_LOOP_DEPTH} levels deep"));
        }
        let of = self.selector()?;
        self.expect("as")?;
        let mut names = vec![self.value()?];
        if self.eat(",") {
            names.push(self.value()?);
        }
        self.expect("{")?;
        let test = Box::new(self.alternatives(depth)?);
        self.loops -= 1;
        self.expect("}").map(|()| Filter::Each { is_all, of, names, test })
    }

    fn test(&mut self) -> Result<Filter, String> {
        let negated_if = |negated, filter| if negated { Filter::Not(Box::new(filter)) } else { filter };
        // Only `in` has its value on the left.
        let start = self.rest;
        let (value, negated) = (self.value()?, self.eat("not"));
        if self.eat("in") {
            return Ok(negated_if(negated, Filter::Test(self.selector()?, Test::Contains(value))));
        }
        self.rest = start;
        let selector = self.selector()?;
        let (negated, test) = if let Some(operator) = ["==", "!="].into_iter().find(|operator| self.eat(operator)) {
            (operator == "!=", Test::Equals(self.value()?))
        } else if self.eat("is") {
            (self.eat("not"), if self.eat("nil") { Test::IsNil } else { self.expect("empty").map(|()| Test::IsEmpty)? })
        } else {
            (self.eat("not"), self.text_test()?)
        };
        Ok(negated_if(negated, Filter::Test(selector, test)))
    }

    fn text_test(&mut self) -> Result<Test, String> {
        if self.eat("contains") {
            return self.value().map(Test::Contains);
        }
        if !self.eat("matches") {
            return Err(self.expected("==, !=, is, in, contains or matches"));
        }
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(format!("it has more than {MAX_PATTERNS} patterns"));
        }
        RegexBuilder::new(&self.value()?).size_limit(1 << 20).build().map(Test::Matches).map_err(|why| why.to_string())
    }

    /// `a.b["c"]`, or a JSON pointer in quotes.
    fn selector(&mut self) -> Result<Selector, String> {
        if self.rest.trim_start().starts_with("\"/") {
            return Ok(self.value()?.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect());
        }
        let mut keys = Vec::new();
        while keys.is_empty() || self.rest.starts_with(['.', '[']) {
            if !keys.is_empty() && self.eat("[") {
                keys.push(self.value()?);
                self.expect("]")?;
            } else {
                keys.extend(self.word()?.trim_start_matches('.').split('.').map(str::to_owned));
            }
        }
        Ok(keys)
    }

    fn word(&mut self) -> Result<&str, String> {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|letter| !is_word_letter(letter)).unwrap_or(text.len()));
        if word.is_empty() {
            return Err(self.expected("a name or a value"));
        }
        self.rest = rest;
        Ok(word)
    }

    fn value(&mut self) -> Result<String, String> {
        let text = self.rest.trim_start();
        if let Some(raw) = text.strip_prefix('`') {
            let (value, rest) = raw.split_once('`').ok_or("a ` is not closed")?;
            self.rest = rest;
            return Ok(value.to_owned());
        }
        if !text.starts_with('"') {
            return self.word().map(str::to_owned);
        }
        let mut strings = serde_json::Deserializer::from_str(text).into_iter();
        let value = strings.next().and_then(Result::ok).ok_or_else(|| self.expected("a well-formed string"))?;
        self.rest = &text[strings.byte_offset()..];
        Ok(value)
    }
}
