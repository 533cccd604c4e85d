//! Consul Connect, which is read so that it can be refused by name.

use super::Kind::*;
use super::service::IDENTITY;
use super::task::{LOGS, RESOURCES, VOLUME_MOUNT};
use super::*;

pub(super) static CONNECT: Shape = Shape::new(&[
    Field("native", "Native", BOOL),
    Field("gateway", "Gateway", One(&GATEWAY)),
    Field("sidecar_service", "SidecarService", One(&SIDECAR_SERVICE)),
    Field("sidecar_task", "SidecarTask", One(&SIDECAR_TASK)),
]);

static SIDECAR_SERVICE: Shape = Shape::new(&[
    Field("tags", "Tags", TEXTS),
    Field("port", "Port", TEXT),
    Field("proxy", "Proxy", One(&PROXY)),
    Field("disable_default_tcp_check", "DisableDefaultTCPCheck", BOOL),
    Field("meta", "Meta", Strings),
]);

static SIDECAR_TASK: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("driver", "Driver", TEXT),
    Field("user", "User", TEXT),
    Field("config", "Config", Free),
    Field("env", "Env", Strings),
    Field("resources", "Resources", One(&RESOURCES)),
    Field("meta", "Meta", Strings),
    Field("kill_timeout", "KillTimeout", MAYBE_DURATION),
    Field("logs", "LogConfig", One(&LOGS)),
    Field("shutdown_delay", "ShutdownDelay", MAYBE_DURATION),
    Field("kill_signal", "KillSignal", TEXT),
    Field("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
    Field("identity", "Identities", Many(&IDENTITY)),
]);

static PROXY: Shape = Shape::new(&[
    Field("local_service_address", "LocalServiceAddress", TEXT),
    Field("local_service_port", "LocalServicePort", INTEGER),
    Field("expose", "Expose", One(&EXPOSE)),
    Field("upstreams", "Upstreams", Many(&UPSTREAM)),
    Field("transparent_proxy", "TransparentProxy", One(&TRANSPARENT_PROXY)),
    Field("config", "Config", Free),
]);

static EXPOSE: Shape = Shape::new(&[Field("path", "Paths", Many(&EXPOSE_PATH))]);

static EXPOSE_PATH: Shape = Shape::new(&[
    Field("path", "Path", TEXT),
    Field("protocol", "Protocol", TEXT),
    Field("local_path_port", "LocalPathPort", INTEGER),
    Field("listener_port", "ListenerPort", TEXT),
]);

static UPSTREAM: Shape = Shape::new(&[
    Field("destination_name", "DestinationName", TEXT),
    Field("destination_namespace", "DestinationNamespace", TEXT),
    Field("destination_peer", "DestinationPeer", TEXT),
    Field("destination_partition", "DestinationPartition", TEXT),
    Field("destination_type", "DestinationType", TEXT),
    Field("local_bind_port", "LocalBindPort", INTEGER),
    Field("datacenter", "Datacenter", TEXT),
    Field("local_bind_address", "LocalBindAddress", TEXT),
    Field("local_bind_socket_path", "LocalBindSocketPath", TEXT),
    Field("local_bind_socket_mode", "LocalBindSocketMode", TEXT),
    Field("mesh_gateway", "MeshGateway", One(&MESH_GATEWAY)),
    Field("config", "Config", Free),
]);

static MESH_GATEWAY: Shape = Shape::new(&[Field("mode", "Mode", TEXT)]);

static TRANSPARENT_PROXY: Shape = Shape::new(&[
    Field("uid", "UID", TEXT),
    Field("outbound_port", "OutboundPort", INTEGER),
    Field("exclude_inbound_ports", "ExcludeInboundPorts", TEXTS),
    Field("exclude_outbound_ports", "ExcludeOutboundPorts", Kind::List(Scalar::Integer)),
    Field("exclude_outbound_cidrs", "ExcludeOutboundCIDRs", TEXTS),
    Field("exclude_uids", "ExcludeUIDs", TEXTS),
    Field("no_dns", "NoDNS", BOOL),
]);

static GATEWAY: Shape = Shape::new(&[
    Field("proxy", "Proxy", One(&GATEWAY_PROXY)),
    Field("ingress", "Ingress", One(&INGRESS)),
    Field("terminating", "Terminating", One(&TERMINATING)),
    Field("mesh", "Mesh", One(&MESH)),
]);

static GATEWAY_PROXY: Shape = Shape::new(&[
    Field("connect_timeout", "ConnectTimeout", MAYBE_DURATION),
    Field("envoy_gateway_bind_tagged_addresses", "EnvoyGatewayBindTaggedAddresses", BOOL),
    Field("envoy_gateway_bind_addresses", "EnvoyGatewayBindAddresses", Keyed(&BIND_ADDRESS)),
    Field("envoy_gateway_no_default_bind", "EnvoyGatewayNoDefaultBind", BOOL),
    Field("envoy_dns_discovery_type", "EnvoyDNSDiscoveryType", TEXT),
    Field("config", "Config", Free),
]);

static BIND_ADDRESS: Shape =
    Shape::labelled("Name", &[Field("address", "Address", TEXT), Field("port", "Port", INTEGER)]);

static INGRESS: Shape = Shape::new(&[Field("tls", "TLS", One(&TLS)), Field("listener", "Listeners", Many(&LISTENER))]);

static TLS: Shape = Shape::new(&[
    Field("enabled", "Enabled", BOOL),
    Field("tls_min_version", "TLSMinVersion", TEXT),
    Field("tls_max_version", "TLSMaxVersion", TEXT),
    Field("cipher_suites", "CipherSuites", TEXTS),
    Field("sds", "SDS", One(&SDS)),
]);

static SDS: Shape =
    Shape::new(&[Field("cluster_name", "ClusterName", TEXT), Field("cert_resource", "CertResource", TEXT)]);

static LISTENER: Shape = Shape::new(&[
    Field("port", "Port", INTEGER),
    Field("protocol", "Protocol", TEXT),
    Field("service", "Services", Many(&INGRESS_SERVICE)),
]);

static INGRESS_SERVICE: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("hosts", "Hosts", TEXTS),
    Field("tls", "TLS", One(&TLS)),
    Field("request_headers", "RequestHeaders", One(&HEADER_CHANGES)),
    Field("response_headers", "ResponseHeaders", One(&HEADER_CHANGES)),
    Field("max_connections", "MaxConnections", MAYBE_INTEGER),
    Field("max_pending_requests", "MaxPendingRequests", MAYBE_INTEGER),
    Field("max_concurrent_requests", "MaxConcurrentRequests", MAYBE_INTEGER),
]);

static HEADER_CHANGES: Shape =
    Shape::new(&[Field("add", "Add", Strings), Field("set", "Set", Strings), Field("remove", "Remove", TEXTS)]);

static TERMINATING: Shape = Shape::new(&[Field("service", "Services", Many(&LINKED_SERVICE))]);

static LINKED_SERVICE: Shape = Shape::new(&[
    Field("name", "Name", TEXT),
    Field("ca_file", "CAFile", TEXT),
    Field("cert_file", "CertFile", TEXT),
    Field("key_file", "KeyFile", TEXT),
    Field("sni", "SNI", TEXT),
]);

static MESH: Shape = Shape::new(&[]);
