//! The API's description, in OpenAPI 3.1.
//!
//! Paths, methods and permissions come from the table of routes, and schemas from the types that replies are made of.
//! `operations.txt` has the words.

mod schemas;

use serde_json::{Map, Value, json};

use crate::access::Needs;
use crate::router::{Place, ROUTES, Route, Verb, get};

const OPERATIONS: &str = include_str!("operations.txt");

/// Names for the sets of parameters that many routes take.
const BLOCKING: &str = "index:integer wait stale:boolean";
const PAGING: &str = "filter per_page:integer next_token reverse:boolean";

pub fn routes() -> Vec<Route> {
    vec![get("/v1/openapi.json", Needs::Nothing, async |request| request.reply(&document())).at(Place::Here)]
}

/// A line of `operations.txt`.
#[derive(Default)]
struct Words {
    method: &'static str,
    /// With a name in braces for the `*`.
    path: &'static str,
    summary: &'static str,
    parameters: &'static str,
    body: &'static str,
    reply: &'static str,
}

impl Words {
    fn all() -> impl Iterator<Item = Self> {
        OPERATIONS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let mut columns = line.split('|').map(str::trim);
            let [operation, summary, parameters, body, reply] = [(); 5].map(|()| columns.next().unwrap_or_default());
            let (method, path) = operation.split_once(' ').unwrap_or_default();
            Self { method, path, summary, parameters, body, reply }
        })
    }

    /// The name in braces, and the path as its route has it.
    fn pattern(&self) -> (Option<&'static str>, String) {
        match self.path.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
            Some((before, (name, after))) => (Some(name), format!("{before}*{after}")),
            None => (None, self.path.to_owned()),
        }
    }

    fn are_for(&self, route: &Route) -> bool {
        self.method == method(route) && self.pattern().1 == route.pattern()
    }
}

fn method(route: &Route) -> &'static str {
    match route.verb {
        Verb::Get => "get",
        Verb::Put => "put",
        Verb::Delete => "delete",
    }
}

fn of_the_api() -> impl Iterator<Item = &'static Route> {
    ROUTES.iter().filter(|route| ["/v1/", "/.well-known/"].iter().any(|start| route.pattern().starts_with(start)))
}

fn document() -> Value {
    let (mut paths, all) = (json!({}), Words::all().collect::<Vec<_>>());
    for (route, words) in of_the_api().filter_map(|route| Some((route, all.iter().find(|it| it.are_for(route))?))) {
        paths[words.path][words.method] = operation(route, words);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Troupe",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Any agent takes any request. POST does what PUT does.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas::all(),
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": "X-Nomad-Token"}},
        },
    })
}

fn operation(route: &Route, words: &Words) -> Value {
    let as_json = |schema| json!({"application/json": {"schema": schema}});
    let success = match words.reply {
        "" => json!({}),
        media if media.contains('/') => json!({media: {}}),
        name => as_json(schemas::named(name)),
    };
    let mut operation = json!({
        "operationId": format!("{}{}", words.method, words.path.replace(['{', '}'], "").replace(['/', '-', '.'], "_")),
        "summary": words.summary,
        "tags": [words.path.split('/').nth(2).unwrap_or_default().trim_end_matches('s')],
        "parameters": parameters(route, words),
        "responses": {
            "200": {"description": "Success", "content": success},
            "default": {"description": "The cause of the failure", "content": {"text/plain": {"schema": {"type": "string"}}}},
        },
    });
    if !words.body.is_empty() {
        let fields: Map<_, _> = typed(words.body).map(|(name, schema)| (name.to_owned(), schema)).collect();
        let is_raw = words.body.contains('/');
        let content =
            if is_raw { json!({words.body: {}}) } else { as_json(json!({"type": "object", "properties": fields})) };
        operation["requestBody"] = json!({"content": content});
    }
    operation["description"] = match route.needs {
        Needs::Nothing => return operation,
        Needs::Filtering => "With ACLs, it shows or does only what the token allows.".into(),
        needs => format!("With ACLs, it needs {}.", needs.describe()).into(),
    };
    operation["security"] = json!([{"token": []}]);
    operation
}

fn parameters(route: &Route, words: &Words) -> Vec<Value> {
    let of_place = match route.place {
        Place::Node => "node_id",
        Place::NamedAgent => "node_id server_id",
        _ => "",
    };
    let is_in_namespace = matches!(
        route.needs,
        Needs::Namespace(_) | Needs::Listing(_) | Needs::SomeNamespace(_) | Needs::Variable(_) | Needs::SomeVariable(_)
    );
    let own =
        words.parameters.replace("LIST", "BLOCKING PAGING").replace("BLOCKING", BLOCKING).replace("PAGING", PAGING);
    let all = [if is_in_namespace { "namespace" } else { "" }, of_place, &own].join(" ");
    let in_path = words
        .pattern()
        .0
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    in_path
        .into_iter()
        .chain(typed(&all).map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})))
        .collect()
}

/// Reads words such as `wait` and `index:integer`.
fn typed(words: &str) -> impl Iterator<Item = (&str, Value)> {
    let split = words.split_whitespace().map(|word| word.split_once(':').unwrap_or((word, "string")));
    split.map(|(name, kind)| (name, schemas::named(kind)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_and_their_descriptions_go_together() {
        let undescribed = of_the_api().filter(|route| !Words::all().any(|words| words.are_for(route)));
        let undescribed: Vec<_> = undescribed.map(|route| format!("{} {}", method(route), route.pattern())).collect();
        assert_eq!(undescribed, [""; 0], "these need a line in operations.txt");
        let stale: Vec<_> =
            Words::all().filter(|words| !of_the_api().any(|it| words.are_for(it))).map(|it| it.path).collect();
        assert_eq!(stale, [""; 0], "these have no route");
    }

    #[test]
    fn every_reference_has_a_schema_that_follows_the_code() {
        let document = document();
        for reference in document.to_string().split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
            assert!(document.pointer(reference).is_some(), "{reference}");
        }
        let task = "/components/schemas/Job/properties/TaskGroups/items/properties/Tasks/items/properties";
        assert_eq!(document.pointer(&format!("{task}/KillTimeout/type")), Some(&json!("integer")));
    }
}
