use serde_json::json;

use super::*;

struct Fixed;

impl World for Fixed {
    fn namespace(&self) -> &str {
        "default"
    }

    fn env(&self, name: &str) -> Option<String> {
        (name == "SIZE").then(|| "64".to_owned())
    }

    fn file(&mut self, path: &str) -> Result<String, String> {
        Err(format!("{path} is not there"))
    }

    fn data(&mut self, source: &Source) -> Option<Arc<serde_json::Value>> {
        let instance = |port: u16, tag| json!({"ID": port.to_string(), "Address": "h", "Port": port, "Tags": [tag]});
        Some(Arc::new(match source {
            Source::Variable { path, .. } if path == "db" => json!({"Path": "db", "Items": {"user": "ada", "n": "2"}}),
            Source::Variable { path, .. } if path == "absent" => json!(null),
            Source::Service { name, .. } if name == "web" => json!([instance(2, "old"), instance(1, "new")]),
            Source::Consul(query) => consul(&query.to_string())?,
            _ => return None,
        }))
    }

    fn now(&self) -> Timestamp {
        Timestamp(1_900_000_000_000_000_000)
    }

    fn random(&mut self) -> u64 {
        u64::MAX
    }
}

fn consul(query: &str) -> Option<serde_json::Value> {
    let pair = |key: &str| json!({"Key": key, "Value": "dg=="});
    let instance = |port: u16, status: &str| {
        let service = json!({"ID": port.to_string(), "Port": port, "Tags": [status], "Meta": {"n": "7"}});
        json!({"Node": {"Address": "h"}, "Service": service, "Checks": [{"Status": "passing"}, {"Status": status}]})
    };
    Some(match query {
        "kv.block(a@far)" => json!([pair("a")]),
        "kv.block(absent)" | "kv.list(absent/)" => json!(null),
        "kv.list(app/)" => ["app/", "app/db/", "app/db/host", "app/name"].map(pair).into_iter().collect(),
        "health.service(web)" => json!([instance(3, "critical"), instance(2, "warning"), instance(1, "passing")]),
        _ => return None,
    })
}

#[test]
fn templates_read_consul() {
    for (template, text) in [
        (r#"{{ key "/a@far" }} {{ keyOrDefault "absent" "d" }} {{ keyExists "absent" }}"#, "v d false"),
        (r#"{{ range ls "app" }}{{ .Key }}={{ .Value }} {{ end }}{{ len (tree "absent") }}"#, "name=v 0"),
        (r#"{{ tree "app/" | explode | toJSON }}"#, r#"{"db":{"host":"v"},"name":"v"}"#),
        (
            r#"{{ range $d, $all := tree "app" | byKey }}{{ $d }}{{ range $all }} {{ .Key }}{{ end }}{{ end }}"#,
            "db host",
        ),
        (r#"{{ key "absent" }}{{ safeLs "absent" }}"#, "waits for kv.block(absent);waits for kv.list(absent/);"),
        (r#"{{ range service "web" }}{{ .Address }}:{{ .Port }} {{ end }}"#, "h:1 "),
        (
            r#"{{ range service "web|passing,warning" }}{{ .Port }}{{ end }} {{ len (service "critical.web" "any") }}"#,
            "12 1",
        ),
        (r#"{{ range $n, $all := service "web" "any" | byMeta "n|int" }}{{ $n }} {{ len $all }}{{ end }}"#, "00007 3"),
    ] {
        assert_eq!(render(template), text, "{template}");
    }
}

fn render(text: &str) -> String {
    let denied = ["sprig_rand*".to_owned()];
    match Template::parse(text, Syntax { denied_functions: &denied, ..Syntax::default() })
        .and_then(|it| it.render(&mut Fixed))
    {
        Ok(Rendered::Text(text)) => text,
        Ok(Rendered::Waiting(sources)) => sources.iter().map(|source| format!("waits for {source};")).collect(),
        Err(why) => format!("error: {why}"),
    }
}

#[test]
fn templates_render() {
    for (template, text) in [
        (
            r#"{{ $n := 1 }}{{ range $i, $w := split "-" "x-y-z" }}{{ if eq $w "z" }}{{ break }}{{ end }}{{ $n = multiply $n 3 }}{{ $i }}{{ $w }} {{ end }}{{ $n }}"#,
            "0x 1y 9",
        ),
        (
            r#"{{ define "pair" }}{{ .k }}={{ $.v }}{{ end }}{{ template "pair" sprig_dict "k" "size" "v" (env "SIZE") }}"#,
            "size=64",
        ),
        (r#"{{ env "SIZE" | parseInt | divide 2.5 | printf "%06.2f" }} {{ parseJSON "3000000" }}"#, "025.60 3e+06"),
        (
            r#"{{ with nomadVar "db" }}{{ .user }} {{ .user.Value | toUpper }} {{ .Keys }} [{{ .other }}] {{ . | toJSON }}{{ end }}"#,
            r#"ada ADA [n user] [] {"n":"2","user":"ada"}"#,
        ),
        (
            r#"{{ range nomadService "web" }}{{ .Address }}:{{ .Port }} {{ end }}{{ len (nomadService "old.web") }}"#,
            "h:1 h:2 1",
        ),
        (r#"{{ range $tag, $all := nomadService "web" | byTag }}{{ $tag }}{{ len $all }} {{ end }}"#, "new1 old1 "),
        (
            r#"{{ nomadVarExists "absent" }} {{ timestamp }} {{ sprig_now | sprig_date "Jan 2, 06" }}"#,
            "false 2030-03-17T17:46:40Z Mar 17, 30",
        ),
        (r#"{{ parseYAML "a: [{b: 1, c: [no, 'x: y']}]" | toYAML }}"#, "a:\n- b: 1\n  c:\n  - \"no\"\n  - 'x: y'"),
        (r#"{{ parseYAML "a: [{b: 1}]\nc: {d: {e: x}}" | toTOML }}"#, "[[a]]\n  b = 1\n\n[c]\n  [c.d]\n    e = \"x\""),
        (r#"{{ $d := sprig_dict }}{{ $_ := sprig_set $d "self" $d }}{{ sprig_merge $d $d }}"#, "map[self:map[]]"),
        (
            r#"{{ sprig_snakecase "HTTPServerName" }} {{ sprig_seq 3 1 }} {{ sprig_addf 0.1 0.2 }}"#,
            "http_server_name 3 2 1 0.3",
        ),
        ("{{ sprig_uuidv4 }}", "ffffffff-ffff-4fff-bfff-ffffffffffff"),
    ] {
        assert_eq!(render(template), text, "{template}");
    }
}

#[test]
fn sprig_functions_give_what_is_listed() {
    for line in include_str!("sprig_cases.txt").lines().filter(|line| !line.is_empty()) {
        let (action, wanted) = line.split_once(" ==> ").unwrap();
        let found = render(&format!("{{{{ {action} }}}}"));
        match wanted.strip_prefix("error: ") {
            Some(cause) => assert!(found.starts_with("error: ") && found.contains(cause), "{action}: {found}"),
            None => assert_eq!(found, wanted, "{action}"),
        }
    }
}

#[test]
fn a_password_matches_its_hash() {
    let line = render(r#"{{ sprig_htpasswd "ada" "secret" }}"#);
    assert!(line.starts_with("ada:$2a$10$") && bcrypt::verify("secret", &line[4..]).unwrap(), "{line}");
}

#[test]
fn one_rendering_names_all_that_it_lacks() {
    let template = r#"{{ nomadVar "absent" }}{{ range nomadService "db" }}{{ end }}{{ index (nomadService "db") 0 }}"#;
    assert_eq!(render(template), "waits for nomad.var.block(absent@default);waits for nomad.service(db);");
}

#[test]
fn an_error_names_its_line_and_cause() {
    for (template, cause) in [
        (
            "\n{{ if false }}{{ toUper 1 }}{{ end }}",
            "line 2: function \"toUper\" not defined; did you mean \"toUpper\"?",
        ),
        ("{{ range 3 }}{{ . }}", "has no end"),
        ("{{ define \"a\" }}x", "has no end"),
        ("{{ 1 }}{{ end }}more", "end"),
        (r#"{{ connect "a" }}"#, "Consul Connect"),
        ("{{ with 1 }}{{ $a := 1 }}{{ end }}{{ $a }}", "undefined variable \"$a\""),
        ("\n\n{{ add 1 (env \"SIZE\") }}", "line 3: add: argument 2 must be a number"),
        (r#"{{ range nomadService "web" }}{{ .Adress }}{{ end }}"#, "no field Adress"),
        ("{{ sprig_randAlpha 3 }}", "function_denylist"),
    ] {
        assert!(render(template).contains(cause), "{}", render(template));
    }
}

#[test]
fn no_template_takes_all_the_time_memory_or_stack() {
    let anchors: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (template, cause) in [
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#, "nested"),
        ("{{ $l := 1 }}{{ range 999 }}{{ $l = sprig_list $l }}{{ end }}", "nested"),
        (r#"{{ $s := "xx" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}"#, "16 MiB"),
        (r#"{{ $s := sprig_repeat 999999 "x" }}{{ range 99 }}{{ $s }}{{ end }}"#, "16 MiB"),
        (r#"{{ sprig_repeat 9999999999 "x" }}"#, "16 MiB"),
        (r#"{{ sprig_wrapWith 1 (sprig_repeat 9999 "-") (sprig_repeat 9999 "x") }}"#, "16 MiB"),
        ("{{ loop 9999999999 }}", "steps"),
        (&format!("{{{{ sprig_without (loop 99999){} }}}}", " -1".repeat(999)), "steps"),
        ("{{ range 9999999999 }}{{ end }}", "steps"),
        (&format!("{{{{ parseYAML `a0: &a0 x\n{anchors}` }}}}"), "too large"),
    ] {
        assert!(render(template).contains(cause), "{template}");
    }
}

#[test]
fn a_map_that_was_deepened_from_within_is_dropped_without_overflowing_the_stack() {
    for deepen in [r#"sprig_set $end "next" sprig_dict"#, r#"sprig_merge $end (sprig_dict "next" sprig_dict)"#] {
        let step = format!("{{{{ $end = sprig_get ({deepen}) `next` }}}}");
        let template =
            format!("{{{{ $all := sprig_dict }}}}{{{{ $end := $all }}}}{{{{ range 50000 }}}}{step}{{{{ end }}}}done");
        assert_eq!(render(&template), "done");
    }
}
