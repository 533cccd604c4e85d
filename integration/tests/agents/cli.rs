//! The CLI as scripts and people meet it.

use std::process::{Command, Output, Stdio};

use crate::harness::*;

const TROUPE: &str = env!("CARGO_BIN_EXE_troupe");

fn job(name: &str, head: &str) -> String {
    format!("job \"{name}\" {{\n {head}\n group \"g\" {{\n count = 0\n{}}}\n}}\n", shell_task("t", IDLE, ""))
}

fn complaint(output: Output) -> (Option<i32>, String) {
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn exported_jobs_run_in_another_cluster_and_no_edited_file_is_lost() {
    let (old, new) = (Agent::ready(), Agent::ready());
    let (folder, source) = (old.path("jobs"), format!("# Kept.\n{}", job("plain", "")));
    let with_variable = format!("variable \"p\" {{}}\n{}", job("a/b", "namespace = \"prod\"\n priority = var.p"));
    old.say(&["namespace", "apply", "prod"]);
    assert!(old.cli(&["job", "run", "-detach", "-"], &source).status.success());
    assert!(old.cli(&["job", "run", "-detach", "-var", "p=70", "-"], &with_variable).status.success());
    old.submit(&job("calls", "type = \"batch\"\n parameterized {}"));
    old.say(&["job", "dispatch", "-detach", "calls"]);

    let export = ["job", "export", folder.to_str().unwrap()];
    assert!(old.say(&export).contains("troupe namespace apply prod"));
    let mut files: Vec<_> = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["a%2Fb@prod.nomad.json", "calls.nomad.json", "plain.nomad.hcl"]);
    assert_eq!(std::fs::read_to_string(folder.join("plain.nomad.hcl")).unwrap(), source);

    assert!(new.cli(&["namespace", "apply", "-"], "name = \"prod\"").status.success());
    for file in files.iter().map(|file| folder.join(file).display().to_string()) {
        new.say(&["job", "run", "-detach", &file]);
        assert!(old.say(&["job", "plan", &file]).starts_with("Job: "), "{file} is another job");
    }
    assert_eq!(new.get("/v1/job/a%2Fb?namespace=prod")["Priority"], 70);
    assert!(new.say(&["job", "status", "-namespace", "*"]).starts_with("ID     Namespace  Type"));

    old.say(&export);
    std::fs::write(folder.join("plain.nomad.hcl"), "edited").unwrap();
    assert!(complaint(old.cli(&export, "")).1.contains("plain.nomad.hcl exists and differs"));
    assert_eq!(lines(&folder.join("plain.nomad.hcl")), ["edited"]);
}

#[test]
fn a_job_file_comes_from_a_url_and_the_shell_completes_its_name() {
    let agent = Agent::ready();
    let holder = Job::run(&agent, "holder", "service", &shell_task("t", IDLE, ""));
    holder.is(&agent, "running");
    std::fs::write(agent.path(&format!("data/alloc/{}/alloc/far.hcl", holder.alloc)), job("far", "")).unwrap();
    let url = format!("{}/v1/client/fs/cat/{}?path=alloc/far.hcl", agent.url(), holder.alloc);
    let mut run = Command::new(TROUPE);
    assert!(
        run.args(["job", "run", "-address", &agent.url(), &url])
            .env("NO_PROXY", "*")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        agent.say(&["job", "inspect", "-t", "{{.ID}} {{(index (index .TaskGroups 0).Tasks 0).KillTimeout}}", "far"]),
        "far 5s\n"
    );

    let completed =
        || Command::new(TROUPE).env("COMP_LINE", format!("troupe job why -address {} f", agent.url())).output();
    until_equal(|| completed().unwrap().stdout, b"far\n");

    let written = agent.cli(&["operator", "api", "/v1/var/note"], r#"{"Items": {"a": "b"}}"#);
    assert!(
        written.status.success() && agent.say(&["operator", "api", "/v1/var/note"]).contains(r#""Items":{"a":"b"}"#)
    );
    assert!(!agent.say(&["job", "status", "holder"]).contains('\x1b'));
    assert!(agent.say(&["job", "status", "-force-color", "holder"]).contains("\x1b[32mrunning"));
}

#[test]
fn a_files_namespace_is_heeded() {
    let agent = Agent::ready();
    agent.put("/v1/namespace/written", json!({}));
    agent.put("/v1/namespace/other", json!({}));
    let source = job("web", "namespace = \"written\"").replace("count = 0", "count = 1");
    assert!(agent.cli(&["job", "run", "-detach", "-namespace", "other", "-"], &source).status.success());
    assert_eq!(agent.get("/v1/jobs?namespace=*")[0]["Namespace"], "written");
    until("its allocation is counted", || agent.say(&["node", "status", "-allocs"]).ends_with(" 1\n").then_some(()));
    agent.say(&["job", "stop", "-detach", "-namespace", "written", "web"]);
    agent.say(&["job", "start", "-detach", "-namespace", "*", "web"]);

    let file = agent.path("variable.hcl");
    std::fs::write(&file, "namespace = \"written\"\nitems { a = 1 }").unwrap();
    let put = |args: &[&str]| {
        let mut put = Command::new(TROUPE);
        put.env("NOMAD_NAMESPACE", "other").args(["var", "put", "-address", &agent.url()]).args(args);
        serde_json::from_str::<Value>(&run(put.arg(format!("@{}", file.display())))).unwrap()["Namespace"].take()
    };
    assert_eq!([put(&["a"]), put(&["-namespace", "default", "b"])], ["written", "default"]);
}

#[test]
fn mistakes_get_nomads_exit_codes_and_a_next_step() {
    let absent = Agent::new("absent", Role::Both);
    let cases: [(&[&str], i32, &str); 9] = [
        (&["check"], 2, ""),
        (&["job", "status"], 1, "start one with `troupe agent -dev`"),
        (&["job", "plan", "missing.hcl"], 255, "cannot read missing.hcl"),
        (&["jobs"], 127, "'job'"),
        (&["deployment", "status", "-monitor", "-json", "1234"], 1, "'-monitor' cannot be used with"),
        (&["job", "history", "-p", "-json", "web"], 1, "'-p' cannot be used with"),
        (&["var", "list", "-out", "hcl"], 1, "-out=hcl for one variable"),
        (&["job", "status", "-verbos"], 1, "'-verbose'"),
        (&["deployment", "unblock", "1234"], 1, "does not support `deployment unblock`"),
    ];
    for (args, code, words) in cases {
        let (status, said) = complaint(absent.cli(args, ""));
        assert!(status == Some(code) && said.contains(words), "{args:?}: {status:?} {said}");
    }
    assert!(absent.say(&["run", "-help"]).contains("Examples:\n  troupe job run "));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for args in [["job", "-help"], ["completion", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(TROUPE).args(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(complaint(output).1, "");
    }
}

#[test]
fn a_task_reaches_its_agent_through_its_socket() {
    let agent = Agent::ready();
    let script = format!(
        "export NOMAD_ADDR=$NOMAD_UNIX_ADDR; {TROUPE} job status -short inside > OUT/said 2>&1; \
         until {TROUPE} alloc exec -i=false $NOMAD_ALLOC_ID echo again > OUT/exec; do sleep 0.1; done; {IDLE}"
    );
    let job = Job::run(&agent, "inside", "service", &shell_task("t", &script, "identity {\n env = true\n}"));
    assert_eq!(job.lines("exec", 1), ["again"]);
    assert!(job.lines("said", 1)[0].ends_with("= inside"));
}
