use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value as Json;
use troupe_model::job::Job;

use super::evaluate;
use super::files::WEB;
use crate::{Options, format, functions, parse};

fn data() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        prop_oneof![any::<i64>(), -3..70i64].prop_map(Json::from),
        "[ -~\n\té語]{0,100}".prop_map(Json::from),
        select(&["10.0.0.0/8", "::/0", "%5.2f", "%[9]d", "2030-01-02T03:04:05Z", "1h", "0.5"][..]).prop_map(Json::from),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let entries = prop::collection::btree_map("[a-z:# ]{0,4}", inner.clone(), 0..4);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Json::from), entries.prop_map(Json::from_iter)]
    })
}

/// JSON is HCL, once nothing in it looks like an interpolation.
fn literal(value: &Json) -> String {
    value.to_string().replace('$', "\\u0024").replace('%', "\\u0025")
}

/// The sample, with a few stretches replaced by bits of syntax.
fn damaged() -> impl Strategy<Value = String> {
    let bits =
        &["", " ", "\n", "\"", "${", "%{", "}", "{", "[", "]", "(", ",", ".", "=", "<<A\n", "\\", "é", "#", "/*", "1"];
    prop::collection::vec((any::<Index>(), 0..4usize, select(&bits[..])), 1..4).prop_map(|edits| {
        let mut letters: Vec<_> = WEB.chars().collect();
        for (index, length, bit) in edits {
            let start = index.index(letters.len() - length);
            letters.splice(start..start + length, bit.chars());
        }
        letters.into_iter().collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn data_survives_each_encoding(value in data()) {
        for wrapping in ["X", "jsondecode(jsonencode(X))", "yamldecode(yamlencode(X))"] {
            prop_assert_eq!(evaluate(&wrapping.replace('X', &literal(&value))), Ok(value.clone()), "{}", wrapping);
        }
    }

    #[test]
    fn a_function_gives_a_value_or_says_which_one_failed(
        name in select(functions::names().filter(|name| !["bcrypt", "convert"].contains(name)).collect::<Vec<_>>()),
        args in prop::collection::vec(data(), 0..4),
    ) {
        let args: Vec<_> = args.iter().map(literal).collect();
        if let Err(error) = evaluate(&format!("{name}({})", args.join(", "))) {
            prop_assert!(error.starts_with(&format!("error: {name}")), "{}", error);
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_means_the_same_once_tidied(source in damaged()) {
        let read = |source: &str| parse("web.hcl", source, &Options::default()).ok();
        if let Some(job) = read(&source) {
            let tidied = format("web.hcl", &source).unwrap();
            prop_assert_eq!(&format("web.hcl", &tidied).unwrap(), &tidied);
            prop_assert_eq!(read(&tidied), Some(job.clone()));
            if let Ok(job) = Job::from_json(job) {
                prop_assert_eq!(Job::from_json(serde_json::to_value(&job).unwrap()), Ok(job));
            }
        }
    }
}
