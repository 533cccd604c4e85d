//! Tasks.

use super::Kind::*;
use super::job::{AFFINITY, CONSTRAINT, NETWORK, RESTART};
use super::service::{CONSUL, IDENTITY, SERVICE};
use super::*;

pub(super) static TASK: Shape = Shape::labelled(
    "Name",
    &[
        Field("driver", "Driver", TEXT),
        Field("user", "User", TEXT),
        Field("config", "Config", Free),
        Field("env", "Env", Strings),
        Field("meta", "Meta", Strings),
        Field("constraint", "Constraints", Many(&CONSTRAINT)),
        Field("affinity", "Affinities", Many(&AFFINITY)),
        Field("lifecycle", "Lifecycle", One(&LIFECYCLE)),
        Field("service", "Services", Many(&SERVICE)),
        Field("resources", "Resources", One(&RESOURCES)),
        Field("restart", "RestartPolicy", One(&RESTART)),
        Field("kill_timeout", "KillTimeout", MAYBE_DURATION),
        Field("kill_signal", "KillSignal", TEXT),
        Field("shutdown_delay", "ShutdownDelay", DURATION),
        Field("leader", "Leader", BOOL),
        Field("kind", "Kind", TEXT),
        Field("logs", "LogConfig", One(&LOGS)),
        Field("artifact", "Artifacts", Many(&ARTIFACT)),
        Field("template", "Templates", Many(&TEMPLATE)),
        Field("dispatch_payload", "DispatchPayload", One(&DISPATCH_PAYLOAD)),
        Field("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
        Field("action", "Actions", Many(&ACTION)),
        Field("vault", "Vault", One(&VAULT)),
        Field("consul", "Consul", One(&CONSUL)),
        Field("identity", "Identities", Many(&IDENTITY)),
        Field("secret", "Secrets", Many(&SECRET)),
        Field("csi_plugin", "CSIPluginConfig", One(&CSI_PLUGIN)),
        Field("scaling", "ScalingPolicies", Many(&SCALING)),
        Field("schedule", "Schedule", One(&SCHEDULE)),
    ],
)
.then(finish::task);

static LIFECYCLE: Shape = Shape::new(&[Field("hook", "Hook", TEXT), Field("sidecar", "Sidecar", BOOL)]);

pub(super) static RESOURCES: Shape = Shape::new(&[
    Field("cpu", "CPU", MAYBE_INTEGER),
    Field("cores", "Cores", MAYBE_INTEGER),
    Field("memory", "MemoryMB", MAYBE_INTEGER),
    Field("memory_max", "MemoryMaxMB", MAYBE_INTEGER),
    Field("disk", "DiskMB", MAYBE_INTEGER),
    Field("secrets", "SecretsMB", MAYBE_INTEGER),
    Field("iops", "IOPS", MAYBE_INTEGER),
    Field("network", "Networks", Many(&NETWORK)),
    Field("device", "Devices", Many(&DEVICE)),
    Field("numa", "NUMA", One(&NUMA)),
]);

static DEVICE: Shape = Shape::labelled(
    "Name",
    &[
        Field("count", "Count", MAYBE_INTEGER),
        Field("constraint", "Constraints", Many(&CONSTRAINT)),
        Field("affinity", "Affinities", Many(&AFFINITY)),
    ],
);

static NUMA: Shape = Shape::new(&[Field("affinity", "Affinity", TEXT), Field("devices", "Devices", TEXTS)]);

pub(super) static LOGS: Shape = Shape::new(&[
    Field("max_files", "MaxFiles", MAYBE_INTEGER),
    Field("max_file_size", "MaxFileSizeMB", MAYBE_INTEGER),
    Field("enabled", "Enabled", MAYBE_BOOL),
    Field("disabled", "Disabled", MAYBE_BOOL),
]);

static ARTIFACT: Shape = Shape::new(&[
    Field("source", "GetterSource", MAYBE_TEXT),
    Field("options", "GetterOptions", Strings),
    Field("headers", "GetterHeaders", Strings),
    Field("mode", "GetterMode", MAYBE_TEXT),
    Field("insecure", "GetterInsecure", MAYBE_BOOL),
    Field("destination", "RelativeDest", MAYBE_TEXT),
    Field("chown", "Chown", BOOL),
]);

static TEMPLATE: Shape = Shape::new(&[
    Field("source", "SourcePath", MAYBE_TEXT),
    Field("destination", "DestPath", MAYBE_TEXT),
    Field("data", "EmbeddedTmpl", MAYBE_TEXT),
    Field("change_mode", "ChangeMode", MAYBE_TEXT),
    Field("change_signal", "ChangeSignal", MAYBE_TEXT),
    Field("change_script", "ChangeScript", One(&CHANGE_SCRIPT)),
    Field("once", "Once", MAYBE_BOOL),
    Field("splay", "Splay", MAYBE_DURATION),
    Field("perms", "Perms", MAYBE_TEXT),
    Field("uid", "Uid", MAYBE_INTEGER),
    Field("gid", "Gid", MAYBE_INTEGER),
    Field("left_delimiter", "LeftDelim", MAYBE_TEXT),
    Field("right_delimiter", "RightDelim", MAYBE_TEXT),
    Field("env", "Envvars", MAYBE_BOOL),
    Field("vault_grace", "VaultGrace", MAYBE_DURATION),
    Field("wait", "Wait", One(&WAIT)),
    Field("error_on_missing_key", "ErrMissingKey", BOOL),
])
.then(finish::template);

static CHANGE_SCRIPT: Shape = Shape::new(&[
    Field("command", "Command", MAYBE_TEXT),
    Field("args", "Args", TEXTS),
    Field("timeout", "Timeout", MAYBE_DURATION),
    Field("fail_on_error", "FailOnError", BOOL),
])
.then(finish::change_script);

static WAIT: Shape = Shape::new(&[Field("min", "Min", MAYBE_DURATION), Field("max", "Max", MAYBE_DURATION)]);

static DISPATCH_PAYLOAD: Shape = Shape::new(&[Field("file", "File", TEXT)]);

pub(super) static VOLUME_MOUNT: Shape = Shape::new(&[
    Field("volume", "Volume", MAYBE_TEXT),
    Field("destination", "Destination", MAYBE_TEXT),
    Field("read_only", "ReadOnly", MAYBE_BOOL),
    Field("propagation_mode", "PropagationMode", MAYBE_TEXT),
    Field("selinux_label", "SELinuxLabel", MAYBE_TEXT),
]);

static ACTION: Shape = Shape::labelled("Name", &[Field("command", "Command", TEXT), Field("args", "Args", TEXTS)]);

pub(super) static VAULT: Shape = Shape::new(&[
    Field("policies", "Policies", TEXTS),
    Field("role", "Role", TEXT),
    Field("namespace", "Namespace", MAYBE_TEXT),
    Field("cluster", "Cluster", TEXT),
    Field("env", "Env", MAYBE_BOOL),
    Field("disable_file", "DisableFile", BOOL),
    Field("change_mode", "ChangeMode", MAYBE_TEXT),
    Field("change_signal", "ChangeSignal", MAYBE_TEXT),
    Field("allow_token_expiration", "AllowTokenExpiration", MAYBE_BOOL),
])
.then(finish::vault);

pub(super) static SECRET: Shape = Shape::labelled(
    "Name",
    &[
        Field("provider", "Provider", TEXT),
        Field("path", "Path", TEXT),
        Field("config", "Config", Free),
        Field("env", "Env", Strings),
    ],
);

static CSI_PLUGIN: Shape = Shape::new(&[
    Field("id", "ID", TEXT),
    Field("type", "Type", TEXT),
    Field("mount_dir", "MountDir", TEXT),
    Field("stage_publish_base_dir", "StagePublishBaseDir", TEXT),
    Field("health_timeout", "HealthTimeout", DURATION),
]);

static SCALING: Shape = Shape::labelled(
    "Type",
    &[
        Field("min", "Min", MAYBE_INTEGER),
        Field("max", "Max", MAYBE_INTEGER),
        Field("enabled", "Enabled", MAYBE_BOOL),
        Field("policy", "Policy", Free),
    ],
)
.then(finish::task_scaling);

static SCHEDULE: Shape = Shape::new(&[Field("cron", "Cron", One(&CRON))]);

static CRON: Shape =
    Shape::new(&[Field("start", "Start", TEXT), Field("end", "End", TEXT), Field("timezone", "Timezone", TEXT)]);
