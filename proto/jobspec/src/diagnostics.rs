//! What is wrong with a file, shown with the lines at fault.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::limits::MAX_PROBLEMS;

/// A stretch of a source's text, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// A file's text, with no trace of how it was saved.
pub struct Source<'a> {
    pub name: Cow<'a, str>,
    pub text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name: name.into(), text: normalized(text) }
    }

    pub fn into_owned(self) -> Source<'static> {
        Source { name: self.name.into_owned().into(), text: self.text.into_owned().into() }
    }
}

/// With no byte order mark, and with `\n` for the end of each line.
pub fn normalized(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    if text.contains(line_end) { text.replace(line_end, "\n").into() } else { text.into() }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub span: Option<Span>,
    pub message: String,
    pub help: Option<String>,
}

/// Boxed, because the parser and the evaluator return it from every call.
pub type Fallible<T> = Result<T, Box<Problem>>;

impl Problem {
    pub fn at(span: Span, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { span: Some(span), message: message.into(), help: None })
    }

    pub fn anywhere(message: impl Into<String>) -> Box<Self> {
        Box::new(Self { span: None, message: message.into(), help: None })
    }

    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    /// Adds "did you mean", if one of the candidates is close.
    pub fn suggest<'a>(self: Box<Self>, given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Box<Self> {
        match troupe_model::closest(given, candidates) {
            Some(meant) => self.help(format!("did you mean {meant:?}?")),
            None => self,
        }
    }
}

/// The problems found in one source. One that is met again, in a loop say, counts once.
#[derive(Default)]
pub struct Problems {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Problems {
    pub fn add(&mut self, problem: Box<Problem>) {
        if !self.is_full() && !self.errors.contains(&problem) {
            self.errors.push(*problem);
        }
    }

    pub fn warn(&mut self, problem: Box<Problem>) {
        if self.warnings.len() < MAX_PROBLEMS && !self.warnings.contains(&problem) {
            self.warnings.push(*problem);
        }
    }

    pub fn warnings(&self, source: &Source<'_>) -> Diagnostics {
        Diagnostics(self.warnings.iter().map(|problem| render(source, Level::WARNING, problem)).collect())
    }

    /// The value, or `None` with its problem noted.
    pub fn note<T>(&mut self, result: Fallible<T>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() >= MAX_PROBLEMS
    }
}

/// Every problem that was found, ready to show.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Diagnostics(Vec<Diagnostic>);

#[derive(Debug, Clone, PartialEq)]
pub struct Diagnostic {
    /// From 1.
    pub line: Option<usize>,
    /// The message, with that line quoted.
    pub text: String,
}

impl Diagnostics {
    pub(crate) fn of(source: &Source<'_>, problem: &Problem) -> Self {
        Self(vec![render(source, Level::ERROR, problem)])
    }

    pub(crate) fn extend(&mut self, source: &Source<'_>, mut problems: Problems) {
        problems.errors.sort_by_key(|problem| problem.span);
        self.0.extend(problems.errors.iter().map(|problem| render(source, Level::ERROR, problem)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.iter().map(|problem| &*problem.text).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}

fn render(source: &Source<'_>, level: Level<'_>, problem: &Problem) -> Diagnostic {
    let line = problem.span.map(|span| source.text[..span.start].matches('\n').count() + 1);
    let mut group = Group::with_title(level.primary_title(&problem.message));
    if let Some((span, line)) = problem.span.zip(line) {
        // Only the first line is shown: the rest of a block or a heredoc would bury it.
        let text = &*source.text;
        let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = text[span.start..].find('\n').map_or(text.len(), |length| span.start + length);
        let snippet = Snippet::source(&text[start..end])
            .path(&*source.name)
            .line_start(line)
            .annotation(AnnotationKind::Primary.span(span.start - start..span.end.min(end) - start));
        group = group.element(snippet);
    }
    if let Some(help) = &problem.help {
        group = group.element(Level::HELP.message(help));
    }
    Diagnostic { line, text: Renderer::plain().render(&[group]) }
}
