//! A whole job file: its variables, its locals and its one job.

use std::borrow::Cow;

use crate::Options;
use crate::decode::{Decoder, Instance};
use crate::diagnostics::{Diagnostics, Problem, Problems, Source};
use crate::eval::{Evaluator, Scope};
use crate::limits::Budget;
use crate::places::Place;
use crate::schema::{JOB, Object};
use crate::syntax::{self, Block, Body, Expr, Item, Word};
use crate::variables::Variables;

/// The job, where its parts are, and any warnings.
pub fn read(source: &Source<'_>, options: &Options) -> Result<(Object, Place, Diagnostics), Diagnostics> {
    let body = syntax::parse_file(&source.text).map_err(|problem| Diagnostics::of(source, &problem))?;
    let (mut problems, mut diagnostics, budget) = (Problems::default(), Diagnostics::default(), Budget::default());
    let blocks = top_blocks(&body, &mut problems);
    let of_kind = |kind: &'static str| blocks.iter().map(Cow::as_ref).filter(move |block| block.kind.text == kind);
    let mut evaluator = Evaluator::new(&source.text, &budget, options.folder.as_deref());

    let mut variables = Variables::default();
    for block in of_kind("variable") {
        variables.declare(block, &evaluator, &mut problems);
    }
    for (name, default) in attributes(of_kind("variables"), &mut problems) {
        problems.note(variables.declare_short(name, default, &evaluator));
    }
    variables.assign(options, &budget, &mut diagnostics);
    if !diagnostics.is_empty() {
        return Err(diagnostics);
    }
    variables.define(&mut evaluator, &mut problems);

    let locals = attributes(of_kind("locals"), &mut problems);
    for (name, definition) in &locals {
        problems.note(evaluator.define_local(name, definition));
    }
    variables.validate(&evaluator, &mut problems);
    for (name, _) in locals {
        if !budget.is_spent() {
            problems.note(evaluator.member("local", &name.text, name.span));
        }
    }

    let mut jobs = of_kind("job");
    let mut decoder = Decoder { evaluator: &evaluator, problems: &mut problems };
    let job = jobs.next().map(|block| decoder.block(&JOB, Instance::of(block, Scope::Outermost)));
    if let Some(second) = jobs.next() {
        problems.add(Problem::at(second.kind.span, "a file holds one job, and this is a second"));
    }
    if job.is_none() {
        problems.add(Problem::anywhere(format!("{} holds no job block", source.name)));
    }
    let warnings = problems.warnings(source);
    diagnostics.extend(source, problems);
    job.filter(|_| diagnostics.is_empty()).map(|(job, place)| (job, place, warnings)).ok_or(diagnostics)
}

fn top_blocks<'a>(body: &'a Body, problems: &mut Problems) -> Vec<Cow<'a, Block>> {
    const KINDS: [(&str, usize); 4] = [("job", 1), ("variable", 1), ("variables", 0), ("locals", 0)];
    let blocks_of = |item: &'a Item| {
        let Word { text, span } = item.name();
        let blocks = KINDS.iter().find(|(kind, _)| kind == text).and_then(|(_, labels)| item.as_blocks(*labels));
        blocks.ok_or_else(|| {
            Problem::at(*span, format!("expected a job, variable, variables or locals block, found {text:?}"))
                .suggest(text, KINDS.map(|(kind, _)| kind))
        })
    };
    body.0.iter().filter_map(|item| problems.note(blocks_of(item))).flatten().collect()
}

fn attributes<'a>(blocks: impl Iterator<Item = &'a Block>, problems: &mut Problems) -> Vec<(&'a Word, &'a Expr)> {
    let attribute = |item: &'a Item| match item {
        Item::Attribute { name, value } => Ok((name, value)),
        Item::Block(block) => Err(Problem::at(block.kind.span, "expected `name = value`, found a block")),
    };
    blocks.flat_map(|block| &block.body.0).filter_map(|item| problems.note(attribute(item))).collect()
}
