use super::{evaluate, evaluate_with};
use crate::{MAX_FILE_SIZE, Options};

#[test]
fn what_would_explode_is_refused() {
    let cases = [
        "range(1e12)",
        "[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1 if false]]]",
        "setproduct(range(1000), range(1000), range(1000))",
        "indent(1e12, \"\")",
        "replace(format(\"%60000s\", \"\"), \" \", format(\"%60000s\", \"\"))",
        "\"%{ for a in range(9999) }%{ for b in range(9999) }some text%{ endfor }%{ endfor }\"",
        "try(length([for a in range(9999) : [for b in range(9999) : b]]), 0)",
    ];
    for case in cases {
        let error = evaluate(case).unwrap_err();
        assert!(error.contains("too much work") || error.contains("larger than the limit"), "{case}: {error}");
    }
    let doubling: String = (1..60).map(|n| format!("a{n} = [local.a{0}, local.a{0}]\n", n - 1)).collect();
    let error = evaluate_with(&format!("locals {{\na0 = 1\n{doubling}}}"), "1", &Options::default()).unwrap_err();
    assert!(error.contains("larger than the limit"), "{error}");
    assert!(evaluate(&format!("\"{}\"", "x".repeat(MAX_FILE_SIZE))).unwrap_err().contains("larger than the limit"));
}

#[test]
fn deep_nesting_is_an_error_and_long_chains_are_not() {
    for (open, close) in [("(", ")"), ("[", "]"), ("{a=", "}"), ("-", ""), ("f(", ")"), ("\"${", "}\""), ("1?1:", "")] {
        let error = evaluate(&format!("{}1{}", open.repeat(5000), close.repeat(5000))).unwrap_err();
        assert!(error.contains("levels deep"), "{open}: {error}");
    }
    let backwards: String = (1..5000).rev().map(|n| format!("a{n} = local.a{}\n", n - 1)).collect();
    let error = evaluate_with(&format!("locals {{\n{backwards}a0 = 1\n}}"), "1", &Options::default()).unwrap_err();
    assert!(error.contains("levels deep"), "{error}");
    assert_eq!(evaluate(&["1"; 20_000].join(" + ")), Ok(20_000.into()));
}
