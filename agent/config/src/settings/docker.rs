//! `plugin "docker"`, and its older spelling in the client's `options`.

use troupe_model::Duration;
use troupe_model::docker::{Plugin, Strays};

use super::values::Words;
use crate::section::Section;

const IMAGE_DELAY: Duration = Duration::minutes(3);

/// The defaults, with what the `options` block says.
pub(super) fn from_options(options: &mut Section) -> Plugin {
    let image_delay = options.or("docker.cleanup.image.delay", IMAGE_DELAY);
    let caps = options.get("docker.caps.allowlist").or(options.get("docker.caps.whitelist"));
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    Plugin {
        endpoint: endpoint(options, "docker.endpoint"),
        auth_config: options.get("docker.auth.config"),
        auth_helper: options.get("docker.auth.helper"),
        allow_privileged: options.or("docker.privileged.enabled", false),
        allow_caps: caps.map(|Words(names)| names),
        allow_volumes: options.or("docker.volumes.enabled", false),
        selinux_label: options.get("docker.volumes.selinuxlabel"),
        removes_containers: options.or("docker.cleanup.container", true),
        image_delay: options.or("docker.cleanup.image", true).then_some(image_delay),
        infra_image: format!("registry.k8s.io/pause-{architecture}:3.3"),
        ..Plugin::default()
    }
}

pub(super) fn read(config: &mut Section, older: Plugin) -> Plugin {
    let (auth_config, auth_helper) = config.block("auth", |auth| (auth.get("config"), auth.get("helper")));
    let (allow_volumes, selinux_label) =
        config.block("volumes", |volumes| (volumes.or("enabled", older.allow_volumes), volumes.get("selinuxlabel")));
    let (log_driver, log_options) =
        config.block("logging", |logging| (logging.get("type"), logging.or_default("config")));
    let (removes_containers, image_delay, strays) = config.block("gc", |gc| {
        let delay = gc.or("image_delay", older.image_delay.unwrap_or(IMAGE_DELAY));
        let image_delay = gc.or("image", older.image_delay.is_some()).then_some(delay);
        (gc.or("container", older.removes_containers), image_delay, gc.block("dangling_containers", strays))
    });
    Plugin {
        endpoint: endpoint(config, "endpoint").or(older.endpoint),
        auth_config: auth_config.or(older.auth_config),
        auth_helper: auth_helper.or(older.auth_helper),
        allow_privileged: config.or("allow_privileged", older.allow_privileged),
        allow_caps: config.get("allow_caps").or(older.allow_caps),
        allow_runtimes: config.or("allow_runtimes", vec!["runc".into(), "nvidia".into()]),
        allow_volumes,
        selinux_label: selinux_label.or(older.selinux_label),
        extra_labels: config.or_default("extra_labels"),
        log_driver,
        log_options,
        collects_logs: !config.or("disable_log_collection", false),
        infra_image: config.or("infra_image", older.infra_image),
        infra_image_pull_timeout: config.nonzero("infra_image_pull_timeout", Duration::minutes(5)),
        image_pull_timeout: config.nonzero("image_pull_timeout", Duration::minutes(5)),
        pull_activity_timeout: config.nonzero("pull_activity_timeout", Duration::minutes(2)),
        pids_limit: config.or("pids_limit", 0),
        oom_score_adj: config.or("oom_score_adj", 0),
        container_exists_attempts: config.nonzero("container_exists_attempts", 5),
        removes_containers,
        image_delay,
        strays,
    }
}

fn strays(block: &mut Section) -> Option<Strays> {
    let strays = Strays {
        period: block.nonzero("period", Duration::minutes(5)),
        creation_grace: block.or("creation_grace", Duration::minutes(5)),
        dry_run: block.or("dry_run", false),
    };
    block.or("enabled", true).then_some(strays)
}

fn endpoint(block: &mut Section, key: &str) -> Option<String> {
    let endpoint = block.get::<String>(key).filter(|text| !text.is_empty())?;
    if !["unix://", "tcp://", "http://"].iter().any(|scheme| endpoint.starts_with(scheme)) {
        block.refuse(key, "must begin with unix:// or tcp://");
    }
    Some(endpoint)
}
