//! The gateway as an rmcp server: tool lists, calls, resources, cancellation and progress.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverResult, ErrorCode,
    Implementation, InitializeResult, InputRequiredResult, InputResponses, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::direct::{Answered, Voucher};
use super::elicit::{self, Said};
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::gateway::Reply;
use crate::gateway::{Core, Target};
use crate::json;
use crate::tools::{Body, ResourceMethod};

pub(super) const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Handler(pub Arc<Core>);

/// What the transport put in the request.
fn attached<T: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Option<&T> {
    let over_http = || context.extensions.get::<axum::http::request::Parts>()?.extensions.get();
    context.extensions.get().or_else(over_http)
}

/// Without one, nothing is served.
fn caller(context: &RequestContext<RoleServer>) -> Result<Arc<Caller>, ErrorData> {
    attached(context)
        .cloned()
        .ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))
}

/// Whether the revision in use is one without a handshake.
fn is_stateless(context: &RequestContext<RoleServer>) -> bool {
    context
        .protocol_version()
        .is_some_and(|revision| !revision.has_initialize())
}

pub(super) fn internal(error: impl std::error::Error) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

/// A call, in a form that a thread can own.
struct Call {
    tool: Cow<'static, str>,
    method: Option<ResourceMethod>,
    arguments: Value,
}

/// What a client sends with a call that was answered with a question: the state, and the answers.
type Brought = Option<(String, InputResponses)>;

enum Served {
    Done(Option<Reply>),
    Asks(Box<InputRequiredResult>),
}

impl Handler {
    /// Runs a call, and again after each answer that the client's user gives.
    async fn converse(
        &self,
        context: &RequestContext<RoleServer>,
        call: Call,
        brought: Brought,
    ) -> Result<Served, ErrorData> {
        let call = Arc::new(call);
        let caller = caller(context)?;
        let may_ask = || self.0.may_elicit(&caller) && elicit::is_offered(context);
        let mut asked = brought.as_ref().map(|(state, _)| state.clone());
        let mut said = brought
            .filter(|_| may_ask())
            .and_then(|(state, answers)| elicit::brought(context, &state, answers));
        loop {
            let reply = match attached(context).and_then(|Answered(reply)| reply.lock().take()) {
                None => self.run(context, Arc::clone(&caller), Arc::clone(&call), said).await?,
                answered => answered,
            };
            let question = reply.as_ref().and_then(|reply| reply.question.as_ref());
            let Some(question) = question.filter(|new| asked.as_ref() != Some(&new.approval_id) && may_ask()) else {
                return Ok(Served::Done(reply));
            };
            if is_stateless(context) {
                return Ok(Served::Asks(elicit::as_result(question)?.into()));
            }
            // Waiting calls must never take up all the room in which their answers arrive.
            let Ok(_waiting) = self.0.questions.try_acquire() else {
                return Ok(Served::Done(reply));
            };
            said = elicit::ask(context, question, self.0.limits.approval_time).await;
            asked = Some(question.approval_id.clone());
            if said.is_none() {
                return Ok(Served::Done(reply));
            }
        }
    }

    /// Runs a call on a thread of its own, passing on cancellation and progress.
    async fn run(
        &self,
        context: &RequestContext<RoleServer>,
        caller: Arc<Caller>,
        call: Arc<Call>,
        said: Option<Said>,
    ) -> Result<Option<Reply>, ErrorData> {
        let core = Arc::clone(&self.0);
        let slot = Arc::clone(&core.slots).acquire_owned().await.map_err(internal)?;
        let control = Arc::new(CallControl::new(core.limits.call_time));
        // Cancelled while it waited: it goes on record, but must not race its cancellation.
        if context.ct.is_cancelled() {
            control.cancel();
        }
        let mut call = tokio::task::spawn_blocking({
            let control = Arc::clone(&control);
            move || {
                let _slot = slot;
                let target = call.method.map_or(Target::Tool(&call.tool), Target::Resources);
                if let Some(Said {
                    approval_id,
                    approves,
                    answer,
                }) = said
                {
                    core.answer(&caller, (target, &call.arguments), &approval_id, approves, answer);
                }
                core.call(&caller, target, &call.arguments, &control)
            }
        });
        let mut progress = Progress {
            context,
            control: &control,
            sent: None,
        };
        let finished = tokio::select! {
            biased;
            finished = &mut call => finished,
            () = context.ct.cancelled() => {
                control.cancel();
                call.await
            }
            never = progress.keep_sending() => match never {},
        };
        if control.is_announced() && !context.ct.is_cancelled() {
            progress.send().await;
        }
        finished.map_err(internal)
    }

    fn require_resources(&self) -> Result<(), ErrorData> {
        let message = "This server has no resources. They come with the markdown set (--path DIR).";
        self.0
            .has_resources()
            .then_some(())
            .ok_or_else(|| ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }

    fn resource_call(&self, method: ResourceMethod, arguments: Value) -> Result<Call, ErrorData> {
        self.require_resources().map(|()| Call {
            tool: "".into(),
            method: Some(method),
            arguments,
        })
    }
}

fn resource_result<T: DeserializeOwned>(reply: Option<Reply>) -> Result<T, ErrorData> {
    let Some(Reply {
        body: Body::Text(text),
        is_error,
        ..
    }) = reply
    else {
        return Err(ErrorData::internal_error("the resources gave no answer", None));
    };
    if is_error {
        return Err(serde_json::from_str(&text).unwrap_or_else(internal));
    }
    serde_json::from_str(&text).map_err(internal)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.resources = self.0.has_resources().then(Default::default);
        InitializeResult::new(capabilities)
            .with_server_info(Implementation::new(self.0.name(), env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let result = DiscoverResult::from_server_info(ProtocolVersion::KNOWN_VERSIONS.to_vec(), self.get_info());
        // The instructions name the roots, which a shared cache should not hand to strangers.
        Ok(result.with_cache_scope(CacheScope::Private))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.0.tools(&*caller(&context)?);
        Ok(ListToolsResult::with_all_items(tools).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(voucher) = attached::<Voucher>(&context) {
            voucher.confirm(is_stateless(&context));
        }
        let tool = request.name.clone();
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let brought = request
            .request_state
            .map(|state| (state, request.input_responses.unwrap_or_default()));
        let reply = match self
            .converse(
                &context,
                Call {
                    tool,
                    method: None,
                    arguments,
                },
                brought,
            )
            .await?
        {
            Served::Done(reply) => reply,
            Served::Asks(question) => return Ok((*question).into()),
        };
        let Some(Reply {
            body,
            is_error,
            mut call_id,
            ..
        }) = reply
        else {
            let message = format!(
                "There is no tool '{:.64}'. Call tools/list to see the tools.",
                request.name
            );
            return Err(ErrorData::invalid_params(message, None));
        };
        let (structured, block) = match body {
            Body::Text(text) => (None, ContentBlock::text(text)),
            Body::Json(value) => {
                let text = json::to_text(&value);
                (Some(value), ContentBlock::text(text))
            }
            Body::RepeatedText(text) => {
                let fields = [("content", text.clone())]
                    .into_iter()
                    .chain(call_id.take().map(|id| ("call_id", id)));
                (Some(Value::from_iter(fields)), ContentBlock::text(text))
            }
            Body::RepeatedBlock(block) => (
                Some(json!({ "content": [block] })),
                serde_json::from_value(block).map_err(internal)?,
            ),
        };
        let content = vec![block];
        let mut result = if is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.structured_content = structured;
        result.meta = call_id
            .map(|id| serde_json::from_value(json!({ "call_id": id })))
            .transpose()
            .map_err(internal)?;
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let params = json!({ "cursor": request.and_then(|request| request.cursor) });
        let call = self.resource_call(ResourceMethod::List, params)?;
        let page: ListResourcesResult =
            resource_result(self.run(&context, caller(&context)?, call.into(), None).await?)?;
        let mut result = ListResourcesResult::with_all_items(page.resources);
        result.next_cursor = page.next_cursor;
        result.meta = page.meta;
        Ok(result.with_cache_scope(CacheScope::Private))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.require_resources()?;
        Ok(ListResourceTemplatesResult::with_all_items(Vec::new()).with_cache_scope(CacheScope::Private))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let call = self.resource_call(ResourceMethod::Read, json!({ "uri": request.uri }))?;
        let brought = request
            .request_state
            .map(|state| (state, request.input_responses.unwrap_or_default()));
        let read: ReadResourceResult = match self.converse(&context, call, brought).await? {
            Served::Done(reply) => resource_result(reply)?,
            Served::Asks(question) => return Ok((*question).into()),
        };
        Ok(ReadResourceResult::new(read.contents)
            .with_cache_scope(CacheScope::Private)
            .into())
    }
}

/// Tells a client that asked how far its call has come.
struct Progress<'a> {
    context: &'a RequestContext<RoleServer>,
    control: &'a CallControl,
    sent: Option<u64>,
}

impl Progress<'_> {
    async fn keep_sending(&mut self) -> std::convert::Infallible {
        if self.context.meta.get_progress_token().is_none() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            if self.control.steps() > 0 {
                self.send().await;
            }
        }
    }

    async fn send(&mut self) {
        if let Some(token) = self.context.meta.get_progress_token()
            && let Some(steps) = self.control.news(&mut self.sent)
        {
            let _ = self
                .context
                .peer
                .notify_progress(ProgressNotificationParam::new(token, steps as f64))
                .await;
        }
    }
}
