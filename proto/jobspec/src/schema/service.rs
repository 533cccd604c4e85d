//! Services and checks.

use super::Kind::*;
use super::connect::CONNECT;
use super::*;

pub(super) static SERVICE: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("provider", "Provider", TEXT),
    Field("port", "PortLabel", TEXT),
    Field("address", "Address", TEXT),
    Field("address_mode", "AddressMode", TEXT),
    Field("tags", "Tags", TEXTS),
    Field("canary_tags", "CanaryTags", TEXTS),
    Field("enable_tag_override", "EnableTagOverride", BOOL),
    Field("meta", "Meta", Strings),
    Field("canary_meta", "CanaryMeta", Strings),
    Field("tagged_addresses", "TaggedAddresses", Strings),
    Field("task", "TaskName", TEXT),
    Field("on_update", "OnUpdate", TEXT),
    Field("check", "Checks", Many(&CHECK)),
    Field("check_restart", "CheckRestart", One(&CHECK_RESTART)),
    Field("connect", "Connect", One(&CONNECT)),
    Field("identity", "Identity", One(&IDENTITY)),
    Field("weights", "Weights", One(&WEIGHTS)),
    Field("cluster", "Cluster", TEXT),
    Field("kind", "Kind", TEXT),
]);

static CHECK: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("type", "Type", TEXT),
    Field("command", "Command", TEXT),
    Field("args", "Args", TEXTS),
    Field("path", "Path", TEXT),
    Field("protocol", "Protocol", TEXT),
    Field("port", "PortLabel", TEXT),
    Field("expose", "Expose", BOOL),
    Field("address_mode", "AddressMode", TEXT),
    Field("advertise", "Advertise", TEXT),
    Field("interval", "Interval", DURATION),
    Field("timeout", "Timeout", DURATION),
    Field("initial_status", "InitialStatus", TEXT),
    Field("notes", "Notes", TEXT),
    Field("tls_server_name", "TLSServerName", TEXT),
    Field("tls_skip_verify", "TLSSkipVerify", BOOL),
    Field("header", "Header", Headers),
    Field("method", "Method", TEXT),
    Field("body", "Body", TEXT),
    Field("check_restart", "CheckRestart", One(&CHECK_RESTART)),
    Field("grpc_service", "GRPCService", TEXT),
    Field("grpc_use_tls", "GRPCUseTLS", BOOL),
    Field("task", "TaskName", TEXT),
    Field("success_before_passing", "SuccessBeforePassing", INTEGER),
    Field("failures_before_critical", "FailuresBeforeCritical", INTEGER),
    Field("failures_before_warning", "FailuresBeforeWarning", INTEGER),
    Field("on_update", "OnUpdate", TEXT),
]);

static CHECK_RESTART: Shape = Shape::new(&[
    Field("limit", "Limit", INTEGER),
    Field("grace", "Grace", MAYBE_DURATION),
    Field("ignore_warnings", "IgnoreWarnings", BOOL),
]);

static WEIGHTS: Shape = Shape::new(&[Field("passing", "Passing", INTEGER), Field("warning", "Warning", INTEGER)]);

pub(super) static IDENTITY: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("aud", "Audience", TEXTS),
    Field("change_mode", "ChangeMode", TEXT),
    Field("change_signal", "ChangeSignal", TEXT),
    Field("env", "Env", BOOL),
    Field("file", "File", BOOL),
    Field("filepath", "Filepath", TEXT),
    Field("service_name", "ServiceName", TEXT),
    Field("ttl", "TTL", DURATION),
]);

pub(super) static CONSUL: Shape = Shape::new(&[
    Field("namespace", "Namespace", TEXT),
    Field("cluster", "Cluster", TEXT),
    Field("partition", "Partition", TEXT),
]);
