//! Taking jobs in: parsing, validating and registering them.

use serde::Deserialize;
use serde_json::{Value, json};
use troupe_jobspec::{JobFile, Options};
use troupe_model::job::{Job, Report};
use troupe_model::{Index, json};
use troupe_state::Command;
use troupe_state::acl::Capability::*;
use troupe_state::acl::{Object, Realm};
use troupe_state::jobs::{JobCommand, Registration, Submission};

use super::{Written, priority, write};
use crate::access::{AnyOf, Needs};
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Place, Route, put};

/// A larger source is not kept, though its job is run.
const MAX_SOURCE: usize = 1 << 20;

const REGISTER: AnyOf = &[SubmitJob, RegisterJob];
const VALIDATE: AnyOf = &[ReadJob, SubmitJob, RegisterJob];

pub fn routes() -> Vec<Route> {
    vec![
        put("/v1/jobs", Needs::SomeNamespace(REGISTER), register),
        put("/v1/job/*", Needs::SomeNamespace(REGISTER), register),
        put("/v1/jobs/parse", Needs::Namespace(&[ParseJob, SubmitJob, RegisterJob]), parse).at(Place::Here),
        put("/v1/validate/job", Needs::SomeNamespace(VALIDATE), validate),
        put("/v1/validate/file", Needs::SomeNamespace(VALIDATE), validate_file),
    ]
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Parse {
    #[serde(rename = "JobHCL")]
    source: String,
    variables: String,
    canonicalize: bool,
}

async fn parse(mut request: Request) -> Reply {
    let Parse { source, variables, canonicalize } = request.body().await?;
    let options = Options { variables, ..Options::default() };
    let tree = troupe_jobspec::parse("input.hcl", &source, &options).map_err(ApiError::bad_request)?;
    // A job that has no canonical form is given as written, so that submitting it is refused for the right reason.
    match canonicalize.then(|| Job::from_json_in_part(tree.clone())) {
        Some(Ok((job, left_out))) if left_out.is_empty() => request.reply(&job),
        _ => request.reply(&tree),
    }
}

/// Takes the job out of a body and checks it. The request's namespace outranks the body's, and that the job's.
fn examine_body(request: &Request, body: &mut Value, wanted: AnyOf) -> Result<(Job, Report), ApiError> {
    let tree = body.as_object_mut().and_then(|body| json::take(body, "Job"));
    let tree = tree.ok_or_else(|| ApiError::bad_request("the body has no Job"))?;
    examine(request, tree, request.param("namespace").or_else(|| namespace_in(body)), wanted)
}

fn namespace_in(object: &Value) -> Option<&str> {
    json::get(object.as_object()?, "Namespace")?.as_str()
}

/// Puts a job in this region and, if one is given, in another namespace, and checks it.
fn examine(request: &Request, tree: Value, namespace: Option<&str>, wanted: AnyOf) -> Result<(Job, Report), ApiError> {
    let mut job = match Job::from_json(tree) {
        Ok(job) => job,
        Err(error) => return Ok((Job::default(), Report { errors: error.problems, ..Report::default() })),
    };
    if let Some(namespace) = namespace {
        namespace.clone_into(&mut job.namespace);
    }
    request.require(Object::namespace(&job.namespace), wanted)?;
    let (mut report, region) = (job.validate(), &request.server().settings().region);
    if job.region != *region && job.region != "global" {
        report.errors.push(format!("No path to region {:?}: this is {region:?}", job.region));
    }
    if !request.name.is_empty() && request.name != job.id {
        report.errors.push(format!("the job's ID is {:?}, and the path names {:?}", job.id, request.name));
    }
    let asks_for_more = job.groups.iter().flat_map(|it| &it.tasks).any(|task| task.resources.memory_max_mb != 0);
    if asks_for_more && !request.server().store().snapshot().scheduler_config().memory_oversubscription {
        report.warnings.push("memory_max has no effect until the scheduler's memory oversubscription is on".to_owned());
    }
    region.clone_into(&mut job.region);
    Ok((job, report))
}

/// The body's job and its warnings, if it has no errors. Each error has a line to itself.
pub(super) fn valid_job(request: &Request, body: &mut Value, wanted: AnyOf) -> Result<(Job, Vec<String>), ApiError> {
    match examine_body(request, body, wanted)? {
        (job, Report { errors, warnings }) if errors.is_empty() => Ok((job, warnings)),
        (_, report) => Err(ApiError::bad_request(report.errors.join("\n"))),
    }
}

pub(super) fn require_volumes(request: &Request, job: &Job) -> Result<(), ApiError> {
    job.groups.iter().flat_map(|group| group.volumes.values()).try_for_each(|volume| {
        let wanted: AnyOf = if volume.read_only { &[MountReadOnly, MountReadWrite] } else { &[MountReadWrite] };
        request.require(Object::named(Realm::HostVolume, &volume.source), wanted)
    })
}

async fn validate(mut request: Request) -> Reply {
    let mut body = request.json().await?;
    let (_, Report { errors, warnings }) = examine_body(&request, &mut body, VALIDATE)?;
    let (error, warnings) = (errors.join("\n"), warnings.join("\n"));
    request.reply(
        &json!({"DriverConfigValidated": true, "ValidationErrors": errors, "Error": error, "Warnings": warnings}),
    )
}

/// Parses and validates a job file in one step, so that every problem can be given with its line.
async fn validate_file(mut request: Request) -> Reply {
    let Submission { source, variables, variable_flags, .. } = request.body().await?;
    let options = Options { variables, flags: variable_flags.into_iter().collect(), ..Options::default() };
    let (job, problems) = match JobFile::read("job", &source, &options) {
        Ok(file) => {
            let namespace = namespace_in(&file.job).or(request.param("namespace"));
            let (_, Report { errors, .. }) = examine(&request, file.job.clone(), namespace, VALIDATE)?;
            let problems = file.explain(errors.iter().map(String::as_str));
            (problems.is_empty().then_some(file.job), problems)
        }
        Err(problems) => (None, problems),
    };
    let problems = problems.iter().map(|problem| json!({"Line": problem.line, "Text": problem.text}));
    request.reply(&json!({"Job": job, "Problems": problems.collect::<Vec<_>>()}))
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Register {
    enforce_index: bool,
    job_modify_index: Index,
    preserve_counts: bool,
    preserve_resources: bool,
    eval_priority: u32,
    submission: Option<Submission>,
}

async fn register(mut request: Request) -> Reply {
    let mut body = request.json().await?;
    let (job, mut warnings) = valid_job(&request, &mut body, REGISTER)?;
    require_volumes(&request, &job)?;
    let mut options: Register = json::from_value(body).map_err(ApiError::bad_request)?;
    let size = |it: &Submission| {
        it.source.len() + it.variables.len() + it.variable_flags.iter().map(|(k, v)| k.len() + v.len()).sum::<usize>()
    };
    if options.submission.take_if(|submission| size(submission) > MAX_SOURCE).is_some() {
        warnings.push(format!("the job's source is over {} MiB, so it is not kept", MAX_SOURCE >> 20));
    }
    let key = job.key();
    let registration = Registration {
        job,
        submission: options.submission,
        check_index: options.enforce_index.then_some(options.job_modify_index),
        preserve_counts: options.preserve_counts,
        preserve_resources: options.preserve_resources,
        eval_priority: priority(options.eval_priority)?,
        versions_kept: request.server().settings().job_versions_kept,
    };
    let written = write(&request, &key, Command::Job(JobCommand::Register(Box::new(registration)))).await?;
    request.written(written.index, &Written { warnings: warnings.join("\n"), ..written })
}
