//! The job and its groups.

use super::Kind::*;
use super::service::{CONSUL, SERVICE};
use super::task::{SECRET, TASK, VAULT};
use super::*;

pub static JOB: Shape = Shape::labelled(
    "Label",
    &[
        Field("id", "ID", MAYBE_TEXT),
        Field("name", "Name", MAYBE_TEXT),
        Field("region", "Region", MAYBE_TEXT),
        Field("namespace", "Namespace", MAYBE_TEXT),
        Field("type", "Type", MAYBE_TEXT),
        Field("priority", "Priority", MAYBE_INTEGER),
        Field("all_at_once", "AllAtOnce", MAYBE_BOOL),
        Field("datacenters", "Datacenters", TEXTS),
        Field("node_pool", "NodePool", MAYBE_TEXT),
        Field("constraint", "Constraints", Many(&CONSTRAINT)),
        Field("affinity", "Affinities", Many(&AFFINITY)),
        Field("spread", "Spreads", Many(&SPREAD)),
        Field("group", "TaskGroups", Many(&GROUP)),
        Field("task", "Tasks", Many(&TASK)),
        Field("update", "Update", One(&UPDATE)),
        Field("reschedule", "Reschedule", One(&RESCHEDULE)),
        Field("migrate", "Migrate", One(&MIGRATE)),
        Field("multiregion", "Multiregion", One(&MULTIREGION)),
        Field("periodic", "Periodic", One(&PERIODIC)),
        Field("parameterized", "ParameterizedJob", One(&PARAMETERIZED)),
        Field("meta", "Meta", Strings),
        Field("ui", "UI", One(&UI)),
        Field("vault", "Vault", One(&VAULT)),
        Field("secret", "Secrets", Many(&SECRET)),
        Field("consul_token", "ConsulToken", MAYBE_TEXT),
        Field("vault_token", "VaultToken", MAYBE_TEXT),
    ],
)
.then(finish::job);

static GROUP: Shape = Shape::labelled(
    "Name",
    &[
        Field("count", "Count", MAYBE_INTEGER),
        Field("constraint", "Constraints", Many(&CONSTRAINT)),
        Field("affinity", "Affinities", Many(&AFFINITY)),
        Field("spread", "Spreads", Many(&SPREAD)),
        Field("task", "Tasks", Many(&TASK)),
        Field("volume", "Volumes", Keyed(&VOLUME)),
        Field("network", "Networks", Many(&NETWORK)),
        Field("service", "Services", Many(&SERVICE)),
        Field("restart", "RestartPolicy", One(&RESTART)),
        Field("reschedule", "ReschedulePolicy", One(&RESCHEDULE)),
        Field("update", "Update", One(&UPDATE)),
        Field("migrate", "Migrate", One(&MIGRATE)),
        Field("disconnect", "Disconnect", One(&DISCONNECT)),
        Field("ephemeral_disk", "EphemeralDisk", One(&EPHEMERAL_DISK)),
        Field("scaling", "Scaling", One(&SCALING)),
        Field("meta", "Meta", Strings),
        Field("shutdown_delay", "ShutdownDelay", MAYBE_DURATION),
        Field("stop_after_client_disconnect", "StopAfterClientDisconnect", MAYBE_DURATION),
        Field("max_client_disconnect", "MaxClientDisconnect", MAYBE_DURATION),
        Field("prevent_reschedule_on_lost", "PreventRescheduleOnLost", MAYBE_BOOL),
        Field("consul", "Consul", One(&CONSUL)),
        Field("vault", "Vault", One(&VAULT)),
        Field("secret", "Secrets", Many(&SECRET)),
    ],
)
.then(finish::group);

// The fields with lower-case keys are shorthands, which `finish` turns into an operator and a value.
pub(super) static CONSTRAINT: Shape = Shape::new(&[
    Field("attribute", "LTarget", TEXT),
    Field("value", "RTarget", TEXT),
    Field("operator", "Operand", TEXT),
    Field("regexp", "regexp", MAYBE_TEXT),
    Field("version", "version", MAYBE_TEXT),
    Field("semver", "semver", MAYBE_TEXT),
    Field("set_contains", "set_contains", MAYBE_TEXT),
    Field("set_contains_all", "set_contains_all", MAYBE_TEXT),
    Field("set_contains_any", "set_contains_any", MAYBE_TEXT),
    Field("distinct_hosts", "distinct_hosts", MAYBE_TEXT),
    Field("distinct_property", "distinct_property", MAYBE_TEXT),
    Field("is_set", "is_set", MAYBE_TEXT),
    Field("is_not_set", "is_not_set", MAYBE_TEXT),
])
.then(finish::condition);

pub(super) static AFFINITY: Shape = Shape::new(&[
    Field("attribute", "LTarget", TEXT),
    Field("value", "RTarget", TEXT),
    Field("operator", "Operand", TEXT),
    Field("weight", "Weight", MAYBE_INTEGER),
    Field("regexp", "regexp", MAYBE_TEXT),
    Field("version", "version", MAYBE_TEXT),
    Field("semver", "semver", MAYBE_TEXT),
    Field("set_contains", "set_contains", MAYBE_TEXT),
    Field("set_contains_all", "set_contains_all", MAYBE_TEXT),
    Field("set_contains_any", "set_contains_any", MAYBE_TEXT),
])
.then(finish::condition);

static SPREAD: Shape = Shape::new(&[
    Field("attribute", "Attribute", TEXT),
    Field("weight", "Weight", MAYBE_INTEGER),
    Field("target", "SpreadTarget", Many(&SPREAD_TARGET)),
]);

static SPREAD_TARGET: Shape = Shape::labelled("Value", &[Field("percent", "Percent", INTEGER)]);

static UPDATE: Shape = Shape::new(&[
    Field("stagger", "Stagger", MAYBE_DURATION),
    Field("max_parallel", "MaxParallel", MAYBE_INTEGER),
    Field("health_check", "HealthCheck", MAYBE_TEXT),
    Field("min_healthy_time", "MinHealthyTime", MAYBE_DURATION),
    Field("healthy_deadline", "HealthyDeadline", MAYBE_DURATION),
    Field("progress_deadline", "ProgressDeadline", MAYBE_DURATION),
    Field("canary", "Canary", MAYBE_INTEGER),
    Field("auto_revert", "AutoRevert", MAYBE_BOOL),
    Field("auto_promote", "AutoPromote", MAYBE_BOOL),
]);

pub(super) static RESTART: Shape = Shape::new(&[
    Field("interval", "Interval", MAYBE_DURATION),
    Field("attempts", "Attempts", MAYBE_INTEGER),
    Field("delay", "Delay", MAYBE_DURATION),
    Field("mode", "Mode", MAYBE_TEXT),
    Field("render_templates", "RenderTemplates", MAYBE_BOOL),
]);

static RESCHEDULE: Shape = Shape::new(&[
    Field("attempts", "Attempts", MAYBE_INTEGER),
    Field("interval", "Interval", MAYBE_DURATION),
    Field("delay", "Delay", MAYBE_DURATION),
    Field("delay_function", "DelayFunction", MAYBE_TEXT),
    Field("max_delay", "MaxDelay", MAYBE_DURATION),
    Field("unlimited", "Unlimited", MAYBE_BOOL),
]);

static MIGRATE: Shape = Shape::new(&[
    Field("max_parallel", "MaxParallel", MAYBE_INTEGER),
    Field("health_check", "HealthCheck", MAYBE_TEXT),
    Field("min_healthy_time", "MinHealthyTime", MAYBE_DURATION),
    Field("healthy_deadline", "HealthyDeadline", MAYBE_DURATION),
]);

static DISCONNECT: Shape = Shape::new(&[
    Field("lost_after", "LostAfter", MAYBE_DURATION),
    Field("stop_on_client_after", "StopOnClientAfter", MAYBE_DURATION),
    Field("replace", "Replace", MAYBE_BOOL),
    Field("reconcile", "Reconcile", MAYBE_TEXT),
]);

static EPHEMERAL_DISK: Shape = Shape::new(&[
    Field("sticky", "Sticky", MAYBE_BOOL),
    Field("migrate", "Migrate", MAYBE_BOOL),
    Field("size", "SizeMB", MAYBE_INTEGER),
]);

static SCALING: Shape = Shape::new(&[
    Field("min", "Min", MAYBE_INTEGER),
    Field("max", "Max", MAYBE_INTEGER),
    Field("enabled", "Enabled", MAYBE_BOOL),
    Field("type", "Type", TEXT),
    Field("policy", "Policy", Free),
])
.then(finish::group_scaling);

static VOLUME: Shape = Shape::labelled(
    "Name",
    &[
        Field("type", "Type", TEXT),
        Field("source", "Source", TEXT),
        Field("read_only", "ReadOnly", BOOL),
        Field("sticky", "Sticky", BOOL),
        Field("access_mode", "AccessMode", TEXT),
        Field("attachment_mode", "AttachmentMode", TEXT),
        Field("per_alloc", "PerAlloc", BOOL),
        Field("mount_options", "MountOptions", One(&MOUNT_OPTIONS)),
    ],
);

static MOUNT_OPTIONS: Shape =
    Shape::new(&[Field("fs_type", "FSType", TEXT), Field("mount_flags", "MountFlags", TEXTS)]);

pub(super) static NETWORK: Shape = Shape::new(&[
    Field("mode", "Mode", TEXT),
    Field("device", "Device", TEXT),
    Field("cidr", "CIDR", TEXT),
    Field("ip", "IP", TEXT),
    Field("hostname", "Hostname", TEXT),
    Field("mbits", "MBits", MAYBE_INTEGER),
    Field("dns", "DNS", One(&DNS)),
    Field("cni", "CNI", One(&CNI)),
    Field("port", "Ports", Many(&PORT)),
    Field("reserved_ports", "ReservedPorts", Many(&PORT)),
])
.then(finish::network);

static PORT: Shape = Shape::labelled(
    "Label",
    &[
        Field("static", "Value", INTEGER),
        Field("to", "To", INTEGER),
        Field("host_network", "HostNetwork", TEXT),
        Field("ignore_collision", "IgnoreCollision", BOOL),
    ],
);

static DNS: Shape = Shape::new(&[
    Field("servers", "Servers", TEXTS),
    Field("searches", "Searches", TEXTS),
    Field("options", "Options", TEXTS),
]);

static CNI: Shape = Shape::new(&[Field("args", "Args", Strings)]);

static PERIODIC: Shape = Shape::new(&[
    Field("enabled", "Enabled", MAYBE_BOOL),
    Field("cron", "Spec", MAYBE_TEXT),
    Field("crons", "Specs", TEXTS),
    Field("prohibit_overlap", "ProhibitOverlap", MAYBE_BOOL),
    Field("time_zone", "TimeZone", MAYBE_TEXT),
])
.then(finish::periodic);

static PARAMETERIZED: Shape = Shape::new(&[
    Field("payload", "Payload", TEXT),
    Field("meta_required", "MetaRequired", TEXTS),
    Field("meta_optional", "MetaOptional", TEXTS),
]);

static MULTIREGION: Shape =
    Shape::new(&[Field("strategy", "Strategy", One(&REGION_STRATEGY)), Field("region", "Regions", Many(&REGION))]);

static REGION_STRATEGY: Shape =
    Shape::new(&[Field("max_parallel", "MaxParallel", MAYBE_INTEGER), Field("on_failure", "OnFailure", MAYBE_TEXT)]);

static REGION: Shape = Shape::labelled(
    "Name",
    &[
        Field("count", "Count", MAYBE_INTEGER),
        Field("datacenters", "Datacenters", TEXTS),
        Field("node_pool", "NodePool", TEXT),
        Field("meta", "Meta", Strings),
    ],
);

static UI: Shape = Shape::new(&[Field("description", "Description", TEXT), Field("link", "Links", Many(&LINK))]);

static LINK: Shape = Shape::new(&[Field("label", "Label", TEXT), Field("url", "URL", TEXT)]);
