//! Finds the names in a template that stand for nothing.

use gotmpl::parse::{Expr, ListNode, Node, PipeNode};

use crate::functions;

pub fn names(body: &ListNode) -> Result<(), String> {
    list(body, &mut vec!["$"])
}

fn list<'a>(body: &'a ListNode, variables: &mut Vec<&'a str>) -> Result<(), String> {
    let outer = variables.len();
    for node in &body.nodes {
        match node {
            Node::List(inner) => list(inner, variables)?,
            Node::Action(action) => pipe(&action.pipe, variables)?,
            Node::Template(call) => call.pipe.iter().try_for_each(|argument| pipe(argument, variables))?,
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                let before = variables.len();
                pipe(&branch.pipe, variables)?;
                [&branch.body].into_iter().chain(&branch.else_body).try_for_each(|body| list(body, variables))?;
                variables.truncate(before);
            }
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
        }
    }
    variables.truncate(outer);
    Ok(())
}

fn pipe<'a>(pipe: &'a PipeNode, variables: &mut Vec<&'a str>) -> Result<(), String> {
    pipe.commands.iter().flat_map(|command| &command.args).try_for_each(|part| expression(part, variables))?;
    if !pipe.is_assign {
        variables.extend(pipe.decl.iter().map(|name| name.as_str()));
    }
    match pipe.decl.iter().find(|name| !variables.contains(&name.as_str())) {
        Some(name) => Err(format!("line {}: undefined variable {name:?}", pipe.pos.line)),
        None => Ok(()),
    }
}

fn expression<'a>(part: &'a Expr, variables: &mut Vec<&'a str>) -> Result<(), String> {
    let fault = match part {
        Expr::Variable(_, name, _) if !variables.contains(&name.as_str()) => format!("undefined variable {name:?}"),
        Expr::Identifier(_, name) if functions::find(name).is_none() => functions::why_not(name),
        Expr::Pipe(_, inner) => return pipe(inner, variables),
        Expr::Chain(_, inner, _) => return expression(inner, variables),
        _ => return Ok(()),
    };
    Err(format!("line {}: {fault}", part.pos().line))
}
