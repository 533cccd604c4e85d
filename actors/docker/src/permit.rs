//! What a task may have of the host, which is only what the operator allows.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use troupe_drivers::DriverError;
use troupe_model::docker::{Config, Plugin};

use crate::{pins, refused};

/// What Docker gives a container that asks for nothing. All but the last are allowed by default.
const DOCKER_CAPS: [&str; 14] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
    "NET_RAW",
];
const ALL: &str = "ALL";

pub fn privileges(config: &Config, plugin: &Plugin) -> Result<(), DriverError> {
    // Another container's namespace may well be the host's.
    let is_foreign =
        |mode: &Option<String>| mode.as_ref().is_some_and(|it| it == "host" || it.starts_with("container"));
    let asked = [
        ("privileged", config.privileged),
        ("devices", !config.devices.is_empty()),
        ("pid_mode", is_foreign(&config.pid_mode)),
        ("ipc_mode", is_foreign(&config.ipc_mode)),
        ("uts_mode", is_foreign(&config.uts_mode)),
        ("userns_mode", is_foreign(&config.userns_mode)),
        ("cgroupns", is_foreign(&config.cgroupns)),
    ];
    if let Some((key, _)) = asked.iter().find(|(_, is_asked)| *is_asked && !plugin.allow_privileged) {
        return Err(refused(format!("config.{key} needs allow_privileged = true in this node's docker plugin")));
    }
    if let Some(runtime) = config.runtime.as_ref().filter(|runtime| !plugin.allow_runtimes.contains(runtime)) {
        return Err(refused(format!("config.runtime {runtime:?} is not in the docker plugin's allow_runtimes")));
    }
    if plugin.pids_limit > 0 && config.pids_limit > Some(plugin.pids_limit.into()) {
        return Err(refused(format!("config.pids_limit is above the docker plugin's, {}", plugin.pids_limit)));
    }
    Ok(())
}

/// What to add, and what to drop.
pub fn capabilities(config: &Config, plugin: &Plugin) -> Result<(Vec<String>, Vec<String>), DriverError> {
    fn set(names: &[impl AsRef<str>]) -> BTreeSet<String> {
        names.iter().map(|name| name.as_ref().trim().to_uppercase().trim_start_matches("CAP_").to_owned()).collect()
    }
    let allowed = plugin.allow_caps.as_deref().map_or_else(|| set(&DOCKER_CAPS[..DOCKER_CAPS.len() - 1]), set);
    let is_allowed = |name: &String| allowed.contains(ALL) || allowed.contains(name);
    let (added, dropped) = (set(&config.cap_add), set(&config.cap_drop));
    if let Some(name) = added.iter().find(|name| !is_allowed(name)) {
        let name = name.to_lowercase();
        return Err(refused(format!("config.cap_add asks for {name}, which the docker plugin's allow_caps lacks")));
    }
    if added.contains(ALL) {
        return Ok((vec![ALL.to_owned()], dropped.into_iter().collect()));
    }
    let is_kept = |name: &String| is_allowed(name) && !dropped.contains(ALL) && !dropped.contains(name);
    let kept: BTreeSet<_> = set(&DOCKER_CAPS).into_iter().filter(is_kept).chain(added).collect();
    Ok((kept.into_iter().collect(), vec![ALL.to_owned()]))
}

pub fn volumes(what: &str, plugin: &Plugin) -> Result<(), DriverError> {
    let why = || refused(format!("{what} needs volumes {{ enabled = true }} in this node's docker plugin"));
    plugin.allow_volumes.then_some(()).ok_or_else(why)
}

/// Where `path` leads from the task's folder. Tasks make links, so it is where those lead that counts.
pub fn host_path(path: impl AsRef<Path>, task_folder: &Path, plugin: &Plugin) -> Result<PathBuf, DriverError> {
    let (path, alloc_folder) = (path.as_ref(), task_folder.parent().unwrap_or(task_folder));
    match resolve(&task_folder.join(path)).zip(resolve(alloc_folder)) {
        // Whoever has the allocation's folder itself, or another task's, can swap the folders that are mounted by name.
        Some((real, root))
            if real.starts_with(&root)
                && (real.iter().count() > root.iter().count() + 1 || is_fixed(&real, task_folder)) =>
        {
            Ok(real)
        }
        _ => volumes(&format!("{path:?} is not inside the task's or the allocation's folders, and so"), plugin)
            .map(|()| task_folder.join(path)),
    }
}

/// Whether it is one of the folders that the agent made, which no other task can replace.
pub fn is_fixed(real: &Path, task_folder: &Path) -> bool {
    resolve(task_folder).is_some_and(|own| {
        [own.with_file_name("alloc"), own.join("local"), own.join("secrets"), own].iter().any(|fixed| fixed == real)
    })
}

/// Opens a plain file that the task names. What is opened is what was checked.
pub fn file(path: impl AsRef<Path>, task_folder: &Path, plugin: &Plugin) -> Result<Option<File>, DriverError> {
    let path = host_path(path, task_folder, plugin)?;
    let open = |path: PathBuf| path.is_file().then(|| File::open(path).ok()).flatten();
    Ok(if plugin.allow_volumes {
        open(path)
    } else {
        pins::open(&path, false).ok().and_then(|it| open(troupe_drivers::path_of(&it)))
    })
}

/// Follows links as far as the path exists. `None` for a link that leads nowhere.
fn resolve(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        if real.is_symlink() { real.canonicalize().ok() } else { Some(real) }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use troupe_model::docker::Stage;

    use super::*;

    fn config(mut keys: serde_json::Value) -> Config {
        keys["image"] = "x".into();
        Config::read(&serde_json::from_value(keys).unwrap(), Stage::Interpolated).unwrap()
    }

    #[test]
    fn the_host_is_closed_until_the_operator_opens_it() {
        let open = Plugin { allow_privileged: true, ..Plugin::default() };
        for keys in [
            json!({"privileged": true}),
            json!({"pid_mode": "host"}),
            json!({"ipc_mode": "container:other"}),
            json!({"userns_mode": "host"}),
            json!({"devices": [{"host_path": "/dev/null"}]}),
        ] {
            assert!(privileges(&config(keys.clone()), &Plugin::default()).is_err(), "{keys}");
            assert_eq!(privileges(&config(keys), &open), Ok(()));
        }
        assert_eq!(privileges(&config(json!({"network_mode": "host"})), &Plugin::default()), Ok(()));
    }

    #[test]
    fn a_container_holds_only_capabilities_that_are_allowed() {
        let held = |keys, plugin: &Plugin| capabilities(&config(keys), plugin).map(|(added, _)| added);
        let (usual, any) = (Plugin::default(), Plugin { allow_caps: Some(vec!["all".into()]), ..Plugin::default() });
        assert_eq!(held(json!({}), &usual).unwrap(), DOCKER_CAPS[..13]);
        assert_eq!(held(json!({"cap_drop": ["all"], "cap_add": ["cap_chown"]}), &usual).unwrap(), ["CHOWN"]);
        for name in ["net_raw", "all"] {
            assert!(held(json!({"cap_add": [name]}), &usual).is_err());
            assert!(held(json!({"cap_add": [name]}), &any).unwrap().contains(&name.to_uppercase()));
        }
    }

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let home = tempfile::tempdir().unwrap();
        let task = home.path().canonicalize().unwrap().join("alloc/task");
        std::fs::create_dir_all(&task).unwrap();
        std::os::unix::fs::symlink(home.path(), task.join("out")).unwrap();
        std::os::unix::fs::symlink(home.path().join("absent"), task.join("dangling")).unwrap();
        let judge = |path| host_path(path, &task, &Plugin::default());
        assert_eq!(judge("new/../local/x"), Ok(task.join("local/x")));
        assert_eq!(judge("../alloc/data"), Ok(task.with_file_name("alloc/data")));
        for path in
            ["..", "../..", "../sibling", "out", "out/new", "new/../out", "dangling", home.path().to_str().unwrap()]
        {
            assert!(judge(path).is_err(), "{path}");
        }
    }
}
