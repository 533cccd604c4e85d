//! The clients that are connected to this server.

mod link;
mod switchboard;

use actix::{Actor, Context, Handler, Message};
use troupe_supervision::{Scope, Spec};
use troupe_transport::Stream;

pub use self::switchboard::Switchboard;
use crate::Server;

/// Thousands of links may wake at once, so they have a thread that raft's messages do not pass through.
pub fn start(server: &Server, parent: &Scope) {
    let (address, server) = (&server.shared().links, server.clone());
    let links = move |scope| Links { server: server.clone(), scope, opened: 0 };
    parent.start_at(address, Spec::new("links").on_own_thread(), links);
}

pub struct Links {
    server: Server,
    scope: Scope,
    opened: u64,
}

impl Actor for Links {
    type Context = Context<Self>;
}

/// A client has connected.
pub struct Open(pub Stream);

impl Message for Open {
    type Result = ();
}

impl Handler<Open> for Links {
    type Result = ();

    fn handle(&mut self, Open(stream): Open, _: &mut Context<Self>) {
        self.opened += 1;
        let (server, links) = (self.server.clone(), self.scope.clone());
        self.scope.run_once(Spec::named("caller", self.opened).side_by_side(), async move |_| {
            match link::Link::open(server, stream).await {
                // Named after the node, so that its next link ends this one, which may be dead without a word.
                Ok(link) => {
                    _ = links.run_once(Spec::named("link", link.node()).side_by_side(), |scope| link.serve(scope))
                }
                Err(error) => tracing::debug!("a client did not register: {error}"),
            }
        });
    }
}
