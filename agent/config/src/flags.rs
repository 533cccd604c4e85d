//! The flags of `troupe agent`. Each stands for a setting, and outranks the files.

use std::path::PathBuf;

use config::ValueKind;

macro_rules! flags {
    (
        values { $($(#[$value_about:meta])* $value:ident => $value_setting:literal,)* }
        switches { $($(#[$switch_about:meta])* $switch:ident => $switch_setting:literal,)* }
        lists { $($(#[$list_about:meta])* $list:ident => $list_setting:literal,)* }
    ) => {
        #[derive(Clone, Default, clap::Args)]
        pub struct AgentFlags {
            /// A config file, or a folder of .hcl and .json files. May be repeated: later ones win
            #[arg(long, value_name = "PATH")]
            pub config: Vec<PathBuf>,
            /// Run one server and client on loopback, with raw_exec enabled and a temporary data folder
            #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
            #[arg(action = clap::ArgAction::Set, default_value_t, hide_default_value = true, hide_possible_values = true)]
            pub dev: bool,
            /// Node metadata. May be repeated
            #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
            pub meta: Vec<(String, String)>,
            $($(#[$value_about])* #[arg(long)] pub $value: Option<String>,)*
            $(
                $(#[$switch_about])*
                #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
                #[arg(hide_possible_values = true)]
                pub $switch: Option<bool>,
            )*
            $($(#[$list_about])* #[arg(long, value_name = "ADDRESS", value_delimiter = ',')] pub $list: Vec<String>,)*
        }

        impl AgentFlags {
            /// Each flag that was given: its name, the path of its setting, and its value.
            pub(crate) fn given(&self) -> Vec<(&'static str, Vec<&str>, ValueKind)> {
                let mut given = Vec::new();
                let mut add = |flag, setting: &'static str, value: Option<ValueKind>| {
                    given.extend(value.map(|value| (flag, setting.split('.').collect(), value)));
                };
                $(add(stringify!($value), $value_setting, self.$value.clone().filter(|text| !text.is_empty()).map(Into::into));)*
                $(add(stringify!($switch), $switch_setting, self.$switch.map(Into::into));)*
                $(add(stringify!($list), $list_setting, (!self.$list.is_empty()).then(|| self.$list.clone().into()));)*
                for (key, value) in &self.meta {
                    given.push(("meta", vec!["client", "meta", key], value.clone().into()));
                }
                given
            }
        }
    };
}

flags! {
    values {
        /// The address to listen on [default: 127.0.0.1]
        bind => "bind_addr",
        /// The folder that holds the agent's state
        data_dir => "data_dir",
        /// This agent's datacenter [default: dc1]
        dc => "datacenter",
        /// This agent's region [default: global]
        region => "region",
        /// This agent's name [default: the host name]
        node => "name",
        /// TRACE, DEBUG, INFO, WARN, ERROR or OFF [default: INFO]
        log_level => "log_level",
        /// How many servers must meet before they elect a first leader
        bootstrap_expect => "server.bootstrap_expect",
        /// How often a server tries to join before it gives up [default: 0, for ever]
        retry_max => "server.server_join.retry_max",
        /// The pause between tries to join
        retry_interval => "server.server_join.retry_interval",
        /// The class of this client's node
        node_class => "client.node_class",
        /// The pool of this client's node
        node_pool => "client.node_pool",
        /// The interface whose address tasks use
        network_interface => "client.network_interface",
        #[arg(hide = true)] plugin_dir => "plugin_dir",
        #[arg(hide = true)] encrypt => "server.encrypt",
        #[arg(hide = true)] raft_protocol => "server.raft_protocol",
        #[arg(hide = true)] state_dir => "client.state_dir",
        #[arg(hide = true)] alloc_dir => "client.alloc_dir",
        #[arg(hide = true)] preferred_address_family => "client.preferred_address_family",
        #[arg(hide = true)] network_speed => "client.network_speed",
        #[arg(hide = true)] host_volumes_dir => "client.host_volumes_dir",
        #[arg(hide = true)] host_volume_plugin_dir => "client.host_volume_plugin_dir",
        #[arg(hide = true)] acl_replication_token => "acl.replication_token",
        /// The Consul agent. Its block's other settings have flags too, such as -consul-token
        consul_address => "consul.address",
        #[arg(hide = true)] consul_auth => "consul.auth",
        #[arg(hide = true)] consul_ca_file => "consul.ca_file",
        #[arg(hide = true)] consul_cert_file => "consul.cert_file",
        #[arg(hide = true)] consul_key_file => "consul.key_file",
        #[arg(hide = true)] consul_client_service_name => "consul.client_service_name",
        #[arg(hide = true)] consul_server_service_name => "consul.server_service_name",
        #[arg(hide = true)] consul_client_http_check_name => "consul.client_http_check_name",
        #[arg(hide = true)] consul_client_failures_before_critical => "consul.client_failures_before_critical",
        #[arg(hide = true)] consul_client_failures_before_warning => "consul.client_failures_before_warning",
        #[arg(hide = true)] consul_server_http_check_name => "consul.server_http_check_name",
        #[arg(hide = true)] consul_server_serf_check_name => "consul.server_serf_check_name",
        #[arg(hide = true)] consul_server_rpc_check_name => "consul.server_rpc_check_name",
        #[arg(hide = true)] consul_server_failures_before_critical => "consul.server_failures_before_critical",
        #[arg(hide = true)] consul_server_failures_before_warning => "consul.server_failures_before_warning",
        #[arg(hide = true)] consul_token => "consul.token",
        /// The Vault server. Its block's other settings have flags too, such as -vault-enabled
        vault_address => "vault.address",
        #[arg(hide = true)] vault_token => "vault.token",
        #[arg(hide = true)] vault_create_from_role => "vault.create_from_role",
        #[arg(hide = true)] vault_ca_file => "vault.ca_file",
        #[arg(hide = true)] vault_ca_path => "vault.ca_path",
        #[arg(hide = true)] vault_cert_file => "vault.cert_file",
        #[arg(hide = true)] vault_key_file => "vault.key_file",
        #[arg(hide = true)] vault_tls_server_name => "vault.tls_server_name",
    }
    switches {
        /// Run a server
        server => "server.enabled",
        /// Run a client
        client => "client.enabled",
        /// Log in JSON
        log_json => "log_json",
        #[arg(hide = true)] log_include_location => "log_include_location",
        #[arg(hide = true)] rejoin => "server.rejoin_after_leave",
        /// Ask for tokens
        acl_enabled => "acl.enabled",
        #[arg(hide = true)] consul_auto_advertise => "consul.auto_advertise",
        #[arg(hide = true)] consul_checks_use_advertise => "consul.checks_use_advertise",
        #[arg(hide = true)] consul_client_auto_join => "consul.client_auto_join",
        #[arg(hide = true)] consul_server_auto_join => "consul.server_auto_join",
        #[arg(hide = true)] consul_ssl => "consul.ssl",
        #[arg(hide = true)] consul_verify_ssl => "consul.verify_ssl",
        #[arg(hide = true)] vault_allow_unauthenticated => "vault.allow_unauthenticated",
        #[arg(hide = true)] vault_enabled => "vault.enabled",
        #[arg(hide = true)] vault_tls_skip_verify => "vault.tls_skip_verify",
    }
    lists {
        /// Another server for this server to join. May be repeated
        retry_join => "server.retry_join",
        /// The same as -retry-join
        join => "server.start_join",
        /// Servers for this client to connect to, separated by commas
        servers => "client.servers",
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}
