use super::*;

fn show(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::String(text) => format!("{text:?}"),
        Value::List(values) => format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(" ")),
        Value::Object(items) => {
            let items: Vec<_> = items.iter().map(|item| format!("{}={}", item.key, show(&item.value))).collect();
            format!("{{{}}}", items.join(" "))
        }
    }
}

fn read(text: &str) -> String {
    parse(text).map_or_else(|error| error.to_string(), |items| show(&Value::Object(items)))
}

#[test]
fn reads_the_loose_forms() {
    for (text, expected) in [
        (r#"options { "a.b" = "1", c.d = true }"#, r#"{options={a.b="1" c.d=true}}"#),
        ("ports { http = 1 rpc = 0x10 serf = 010 }", "{ports={http=1 rpc=16 serf=8}}"),
        (r#"plugin "x" { config { on = [1, -2.5, ] } }"#, "{plugin={x={config={on=[1 -2.5]}}}}"),
        ("a = 1 # one\n// two\n/* three\n */ b = {}", "{a=1 b={}}"),
        (r#"a = "{{ IP \"é\u00e9\" }}\t${f("x")}""#, r#"{a="{{ IP \"éé\" }}\t${f(\"x\")}"}"#),
        ("\u{feff}a = <<-E\r\n  one\r\n   two\r\n  E\r\nb = 1", r#"{a="one\n two\n" b=1}"#),
        (r#"{"a": [{"b": null}], "c": "\/${"}"#, r#"{a=[{b=null}] c="/${"}"#),
    ] {
        assert_eq!(read(text), expected);
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, expected) in [
        ("a {\n b = ", "line 2: expected a value, found the end of the file"),
        ("\na {\n b = 1\n", "line 2: this `{` is never closed"),
        ("a = 1\nb = INFO", "line 2: `INFO` is not a value; text needs quotes"),
        ("a = \"x\nb = 1", "line 1: this string is never closed"),
        ("a = [1 2]", "line 1: expected `,` or `]`, found `2`"),
        ("a = 1\n}", "line 2: expected the name of a setting, found `}`"),
        ("a = <<E\nx", "line 1: this heredoc is never closed"),
    ] {
        assert_eq!(read(text), expected);
    }
}

#[test]
fn nesting_is_limited() {
    for text in [format!("a = {}", "[".repeat(100_000)), "a {".repeat(100_000), "a ".repeat(100_000)] {
        assert!(read(&text).contains("nest more than"));
    }
}

#[test]
fn any_slice_of_a_file_is_read_or_refused_with_a_line_inside_it() {
    let text = "a \"é\" {\n b = [\"\\u00e9\\x41${\"\"}\", 0x1, <<-É\n é\n É\n] /* é */ }\n{\"a\": \"\\\"\"}";
    let cuts: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    for (number, &from) in cuts.iter().enumerate() {
        for &to in &cuts[number..] {
            let lines = text[from..to].matches('\n').count() + 1;
            assert!(parse(&text[from..to]).err().is_none_or(|error| (1..=lines).contains(&error.line)));
        }
    }
}
