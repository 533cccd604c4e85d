//! A command inside a task, over a WebSocket. Each message is JSON, and its data is base64.

use actix_http::ws::{self, CloseCode, CloseReason, Codec, Frame, Item, Message};
use actix_web::HttpResponse;
use actix_web::body::BodyStream;
use actix_web::web::{BytesMut, Payload};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::ready;
use futures_util::{SinkExt, StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio_util::codec::{Decoder, Encoder};
use troupe_drivers::{Input, Output, Visit};
use troupe_model::AllocId;
use troupe_model::job::Action;
use troupe_state::jobs::JobHead;

use crate::error::{ApiError, Reply};
use crate::request::Request;

const MAX_MESSAGE: usize = 1 << 20;

/// A close frame holds no more.
const MAX_REASON: usize = 123;

fn required<'a>(request: &'a Request, name: &str) -> Result<&'a str, ApiError> {
    request.param(name).ok_or_else(|| ApiError::bad_request(format!("the parameter {name} is required")))
}

pub async fn command(request: Request) -> Reply {
    let command = serde_json::from_str::<Vec<String>>(required(&request, "command")?).ok().filter(|it| !it.is_empty());
    let command =
        command.ok_or_else(|| ApiError::bad_request("command must be a JSON list of a program and its arguments"));
    let id = request.id()?;
    run(request, id, command).await
}

pub async fn list_actions(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobHead>(&key).await?;
    let actions = seen.job(&key).map(|job| {
        let tasks = job.groups.iter().flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
        let of_task = tasks.flat_map(|(group, task)| {
            task.actions.iter().map(|Action { name, command, args }| {
                json!({"Name": name, "Command": command, "Args": args, "TaskGroupName": group.name, "TaskName": task.name})
            })
        });
        of_task.collect::<Vec<_>>()
    });
    seen.found("job", actions)
}

/// Runs a command that the job file names.
pub async fn action(request: Request) -> Reply {
    let id = request.alloc_id()?;
    let alloc = request.client()?.alloc(id)?;
    let (task, name) = (required(&request, "task")?, required(&request, "action")?);
    let task = alloc.task_group().task(task).filter(|_| alloc.job.key() == request.job_key());
    let action = task.and_then(|task| task.actions.iter().find(|action| action.name == name));
    let command = action.map(|action| [vec![action.command.clone()], action.args.clone()].concat());
    let command = command.ok_or_else(|| ApiError::not_found(format!("action {name:?}")));
    run(request, id, command).await
}

/// A WebSocket's clients show the reason in a close frame, and not the body of a refused handshake.
async fn run(mut request: Request, id: AllocId, command: Result<Vec<String>, ApiError>) -> Reply {
    let mut response = ws::handshake(request.http.head()).map_err(ApiError::bad_request)?;
    let (task, terminal) = (required(&request, "task")?, request.flag("tty")?);
    let visit = async { Ok::<_, ApiError>(request.client()?.exec(id, task, command?, terminal).await?) }.await;
    let messages = match (visit, request.payload.take()) {
        (Ok(visit), Some(payload)) => converse(visit, payload).boxed_local(),
        (failed, _) => stream::iter(failed.err().map(|error| failure(&error.message))).boxed_local(),
    };
    let frames = messages.map(|message| {
        let mut bytes = BytesMut::new();
        Codec::new().encode(message, &mut bytes).map(|()| bytes.freeze())
    });
    Ok(HttpResponse::from(response.body(BodyStream::new(frames))).map_into_boxed_body())
}

fn failure(why: &str) -> Message {
    let description = Some(why[..why.floor_char_boundary(MAX_REASON)].to_owned());
    Message::Close(Some(CloseReason { code: CloseCode::Error, description }))
}

/// The messages to the caller. Polling them also carries its input, and dropping them kills the program.
fn converse(Visit { input, output }: Visit, payload: Payload) -> impl futures_util::Stream<Item = Message> {
    let codec = Codec::new().max_size(MAX_MESSAGE);
    let listener = Listener { payload, input, is_heard: true, codec, buffer: BytesMut::new(), fragments: Vec::new() };
    let replies = stream::unfold(listener, async |mut listener| Some((listener.listen().await, listener)));
    let broken = stream::once(ready(failure("the way to the program broke")));
    let all = stream::select(output.flat_map(|output| stream::iter(tell(output))).chain(broken), replies);
    stream::unfold(Some(Box::pin(all)), async |all| {
        let mut all = all?;
        let message = all.next().await?;
        let rest = (!matches!(message, Message::Close(_))).then_some(all);
        Some((message, rest))
    })
}

fn tell(output: Output) -> Vec<Message> {
    let text = |value: serde_json::Value| Message::Text(value.to_string().into());
    match output {
        Output::Stdout(bytes) => vec![text(json!({"stdout": {"data": BASE64_STANDARD.encode(bytes)}}))],
        Output::Stderr(bytes) => vec![text(json!({"stderr": {"data": BASE64_STANDARD.encode(bytes)}}))],
        Output::Ended(end) => vec![
            text(json!({"stdout": {"close": true}})),
            text(json!({"stderr": {"close": true}})),
            text(json!({"exited": true, "result": {"exit_code": end.code()}})),
            Message::Close(Some(CloseCode::Normal.into())),
        ],
    }
}

/// One with neither part is a heartbeat.
#[derive(Deserialize)]
struct FromCaller {
    stdin: Option<Stdin>,
    tty_size: Option<Size>,
}

#[derive(Deserialize, Default)]
struct Stdin {
    data: Option<String>,
    close: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Size {
    height: u16,
    width: u16,
}

struct Listener<S> {
    payload: Payload,
    input: S,
    is_heard: bool,
    codec: Codec,
    buffer: BytesMut,
    fragments: Vec<u8>,
}

impl<S: futures_util::Sink<Input> + Unpin> Listener<S> {
    /// Passes input on until there is something to answer.
    async fn listen(&mut self) -> Message {
        loop {
            let (part, is_last) = match self.codec.decode(&mut self.buffer) {
                Ok(Some(Frame::Text(part) | Frame::Binary(part) | Frame::Continuation(Item::Last(part)))) => {
                    (part, true)
                }
                Ok(Some(Frame::Continuation(
                    Item::FirstText(part) | Item::FirstBinary(part) | Item::Continue(part),
                ))) => (part, false),
                Ok(Some(Frame::Ping(bytes))) => return Message::Pong(bytes),
                Ok(Some(Frame::Pong(_))) => continue,
                Ok(Some(Frame::Close(reason))) => return Message::Close(reason),
                Ok(None) => {
                    let Some(Ok(bytes)) = self.payload.next().await else { return Message::Close(None) };
                    self.buffer.extend_from_slice(&bytes);
                    continue;
                }
                Err(why) => return failure(&why.to_string()),
            };
            self.fragments.extend_from_slice(&part);
            if self.fragments.len() > MAX_MESSAGE {
                return failure("a message is over 1 MiB");
            }
            if is_last {
                let Some(inputs) = parse(&std::mem::take(&mut self.fragments)) else {
                    return failure("a message is not JSON with stdin or tty_size");
                };
                for input in inputs {
                    // Once the program has ended, what is typed goes nowhere.
                    self.is_heard = self.is_heard && self.input.send(input).await.is_ok();
                }
            }
        }
    }
}

fn parse(message: &[u8]) -> Option<Vec<Input>> {
    let FromCaller { stdin, tty_size } = serde_json::from_slice(message).ok()?;
    let Stdin { data, close } = stdin.unwrap_or_default();
    let data = data.map(|data| BASE64_STANDARD.decode(data)).transpose().ok()?.map(Input::Stdin);
    let size = tty_size.map(|size| Input::Resize { rows: size.height, columns: size.width });
    Some([size, data, (close == Some(true)).then_some(Input::CloseStdin)].into_iter().flatten().collect())
}
