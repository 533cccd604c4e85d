//! What the tree guarantees, shown on an actor that does as it is told.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, Message, Running};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use troupe_supervision::{ActorState, Address, Child, Failure, Host, Scope, SendError, Spec, Tree};

const SECOND: Duration = Duration::from_secs(1);

type Diary = Arc<Mutex<Vec<String>>>;

struct Puppet {
    name: &'static str,
    scope: Scope,
    diary: Diary,
    /// How long it takes to stop.
    lingers: Option<Duration>,
}

impl Actor for Puppet {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.diary.lock().push(format!("+{}", self.name));
    }

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        let Some(pause) = self.lingers.take() else { return Running::Stop };
        ctx.run_later(pause, |_, ctx| ctx.stop());
        Running::Continue
    }
}

impl Drop for Puppet {
    fn drop(&mut self) {
        self.diary.lock().push(format!("-{}", self.name));
    }
}

struct Do<F>(F);

impl<F: FnOnce(&mut Puppet) -> T, T: 'static> Message for Do<F> {
    type Result = T;
}

impl<F: FnOnce(&mut Puppet) -> T, T: 'static> Handler<Do<F>> for Puppet {
    type Result = actix::MessageResult<Do<F>>;

    fn handle(&mut self, Do(action): Do<F>, _: &mut Context<Self>) -> Self::Result {
        actix::MessageResult(action(self))
    }
}

#[derive(Clone)]
struct Stage {
    tree: Tree,
    diary: Diary,
    root: Scope,
}

struct Cast {
    child: Child,
    address: Address<Puppet>,
    scope: Scope,
}

impl Stage {
    async fn cast(&self, parent: &Scope, name: &'static str, spec: Spec, lingers: Option<Duration>) -> Cast {
        let diary = self.diary.clone();
        let (child, address) = parent.start(spec, move |scope| Puppet { name, scope, diary: diary.clone(), lingers });
        let scope = address.ask(Do(|puppet: &mut Puppet| puppet.scope.clone())).await.unwrap();
        Cast { child, address, scope }
    }

    async fn plain(&self, parent: &Scope, name: &'static str) -> Cast {
        self.cast(parent, name, Spec::new(name), None).await
    }

    fn told(&self) -> String {
        std::mem::take(&mut *self.diary.lock()).join(" ")
    }
}

async fn crash(address: &Address<Puppet>) {
    let answer = address.ask(Do(|_: &mut Puppet| -> u8 { panic!("on purpose") })).await;
    assert!(answer.is_err());
}

async fn play(host: Host, script: impl AsyncFnOnce(Stage)) -> Result<(), Failure> {
    let (tree, diary) = (Tree::new("root", host), Diary::default());
    let (scopes, mut started) = tokio::sync::mpsc::unbounded_channel();
    let address = Address::default();
    let run = tree.run(&address, |scope| {
        scopes.send(scope.clone()).unwrap();
        Puppet { name: "root", scope, diary: Diary::default(), lingers: None }
    });
    let script = async {
        script(Stage { tree: tree.clone(), diary: diary.clone(), root: started.recv().await.unwrap() }).await;
        tree.root().stop().await;
    };
    tokio::task::LocalSet::new().run_until(async { tokio::join!(run, script).0 }).await
}

async fn simulate(script: impl AsyncFnOnce(Stage)) {
    play(Host::simulated(1, SystemTime::UNIX_EPOCH), script).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn children_stop_before_their_parent_last_started_first() {
    simulate(async |stage| {
        let parent = stage.plain(&stage.root, "parent").await;
        let first = stage.plain(&parent.scope, "first").await;
        stage.cast(&first.scope, "slow", Spec::new("slow"), Some(SECOND)).await;
        stage.plain(&parent.scope, "last").await;
        stage.told();

        parent.child.stop().await;

        assert_eq!(stage.told(), "-last -slow -first -parent");
        assert!(stage.tree.inspect("/root").unwrap().children.is_empty());
        assert_eq!(first.address.tell(Do(|_: &mut Puppet| ())), Err(SendError::Stopped));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_stops_side_by_side_and_one_that_hangs_is_dropped_after_its_grace() {
    simulate(async |stage| {
        let parent = stage.plain(&stage.root, "parent").await;
        for (name, lingers) in [("a", SECOND), ("b", SECOND), ("hung", SECOND * 100)] {
            let spec = Spec::named("member", name).side_by_side().grace(SECOND * 2);
            stage.cast(&parent.scope, name, spec, Some(lingers)).await;
        }
        let began = Instant::now();
        parent.child.stop().await;
        assert_eq!(began.elapsed().as_secs(), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_renews_the_actor_and_ends_its_children_but_keeps_its_mail() {
    simulate(async |stage| {
        let parent = stage.plain(&stage.root, "parent").await;
        stage.plain(&parent.scope, "child").await;
        stage.told();

        let (_, next) = tokio::join!(crash(&parent.address), parent.address.ask(Do(|_: &mut Puppet| 7)));

        assert_eq!((next, stage.told().as_str()), (Ok(7), "-parent -child +parent"));
        let info = stage.tree.inspect("/root/parent").unwrap();
        assert_eq!((info.restarts, info.last_failure.unwrap().reason.as_str()), (1, "panicked: on purpose"));
        let (stale, _) = parent.scope.start(Spec::new("stale"), |_| -> Puppet { unreachable!() });
        assert!(stale.has_ended());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn repeated_crashes_fail_the_parent_unless_they_are_contained() {
    simulate(async |stage| {
        let parent = stage.plain(&stage.root, "parent").await;
        let restarts = || stage.tree.inspect("/root/parent").unwrap().restarts;
        let contained = stage.cast(&parent.scope, "contained", Spec::new("contained").contained(), None).await;
        for _ in 0..20 {
            crash(&contained.address).await;
        }
        assert_eq!(restarts(), 0);

        let vital = stage.plain(&parent.scope, "vital").await;
        for _ in 0..6 {
            crash(&vital.address).await;
        }
        sleep(SECOND).await;
        assert!(restarts() == 1 && contained.child.has_ended());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_routine_that_never_works_takes_the_tree_down_with_its_reason() {
    let end = play(Host::simulated(1, SystemTime::UNIX_EPOCH), async |stage| {
        stage.root.run(Spec::new("doomed"), async |_| Err("no disk"));
        stage.tree.root().ended().await;
    });
    assert_eq!(end.await.unwrap_err().reason, "doomed keeps failing: no disk");
}

#[tokio::test(start_paused = true)]
async fn a_namesake_starts_only_after_the_first_has_ended() {
    simulate(async |stage| {
        stage.cast(&stage.root, "old", Spec::named("check", "a/b"), Some(SECOND)).await;
        let before = stage.tree.inspect("/root/check:a%2Fb").unwrap();
        stage.cast(&stage.root, "new", Spec::named("check", "a/b"), None).await;

        assert_eq!(stage.told(), "+old -old +new");
        let after = stage.tree.inspect("/root").unwrap().children;
        assert!(after.len() == 1 && after[0].path == before.path && after[0].incarnation > before.incarnation);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_answers_when_the_subtree_is_ready_again() {
    simulate(async |stage| {
        stage.root.run(Spec::new("slow"), async |scope| {
            let starting = scope.starting();
            sleep(SECOND).await;
            drop(starting);
            std::future::pending::<Result<(), String>>().await
        });
        sleep(SECOND * 2).await;
        let began = Instant::now();

        stage.tree.restart("/root/slow").unwrap().await;

        let info = stage.tree.inspect("/root/slow").unwrap();
        assert_eq!((began.elapsed().as_secs(), info.state, info.restarts), (1, ActorState::Running, 1));
        assert!(stage.tree.restart("/root/slo").is_none() && stage.tree.inspect("root").is_none());
    })
    .await;
}

#[tokio::test]
async fn an_actor_that_blocks_its_thread_can_be_inspected_and_its_mailbox_fills() {
    let end = play(Host::real(), async |stage| {
        let stuck = stage.cast(&stage.root, "stuck", Spec::new("stuck").on_own_thread(), None).await;
        let ((entered, inside), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        stuck.address.tell(Do(move |_: &mut Puppet| (entered.send(()), released.recv()))).unwrap();
        inside.recv().unwrap();

        let accepted = (0..5000).filter(|_| stuck.address.clone().tell(Do(|_: &mut Puppet| ())).is_ok()).count();

        let info = stage.tree.inspect("/root/stuck").unwrap();
        assert!(accepted == 1024 && info.mailbox == 1024 && !info.busy_for.is_zero());
        drop(release);
        assert_eq!(stuck.address.ask(Do(|_: &mut Puppet| 7)).await, Ok(7));
    });
    end.await.unwrap();
}
