//! The one exit. All that a call sends to the agent passes through here: results, errors, a failed command's output,
//! resources, and the text of a request for approval. Transports send only a [`Reply`], which no other file can make.

use std::borrow::Cow;

use serde_json::Value;

use super::catalog::Listing;
use super::core::Core;
use super::withdrawal::AccessWatch;
use crate::approval::Question;
use crate::authz::Authorizer;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Failure, Outcome};
use crate::secrets::Origin;
use crate::tools::{Body, Failed};

/// An error's message may quote an argument of any length.
const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// What JSON-RPC adds around a reply, at most.
const ENVELOPE_BYTES: usize = 128;

/// The answer to a call whose record is written.
pub(crate) struct Reply {
    pub body: Body,
    pub is_error: bool,
    /// Roughly its bytes on the wire.
    pub size: usize,
    /// What a person would have to approve for the call to go through.
    pub question: Option<Question>,
    /// The id of a call that changed something, if its result is text. The text stays as other servers word it.
    pub call_id: Option<String>,
    _made_here: (),
}

/// A result in its tool set's shape, not yet recorded. Only [`Exit::release`] can open it.
pub(super) struct Unreleased(Reply);

pub(super) struct Exit<'a> {
    pub core: &'a Core,
    pub listing: &'a Listing,
    pub arguments: &'a Value,
    pub authorizer: &'a Authorizer<'a>,
    pub watch: &'a AccessWatch,
    pub control: &'a CallControl,
}

impl Exit<'_> {
    /// Gives a tool's result the shape of its set, and holds it to the limit on size.
    pub(super) fn shape(&self, mut result: Value) -> Outcome<Unreleased> {
        let recorder = self.authorizer.recorder();
        let mut call_id = recorder.has_changes().then(|| recorder.id.clone());
        if let Some(fields) = result.as_object_mut() {
            fields.extend(call_id.take().map(|id| ("call_id".into(), id.into())));
        }
        let reply = Reply {
            call_id,
            ..Reply::new((self.listing.set.success)(result).in_form(self.core.limits.replies))
        };
        if reply.size + ENVELOPE_BYTES > self.core.limits.reply_bytes {
            return Err(self.core.limits.reply_too_large("Ask for a smaller part."));
        }
        Ok(Unreleased(reply))
    }

    pub(super) fn release(&self, content: Outcome<Unreleased>) -> Reply {
        let recorder = self.authorizer.recorder();
        let has_changes = recorder.has_changes() || content.as_ref().is_err_and(Failure::left_changes);

        // 1. Withhold the content if the caller's access has ended. Permits and the sandbox have masked what was read,
        //    before it was paged or cut. A message may quote anything, and is masked here.
        let mut content = self.watch.withhold_if_withdrawn(content, has_changes);
        if let Err(Failure { message, .. }) = &mut content {
            let masker = self.core.workspace.secrecy.masker(Origin::Message);
            if let Cow::Owned(masked) = masker.mask_text(message)
                && !self.authorizer.reveals_everything()
            {
                *message = masked;
            }
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        }

        // 2. File a request if approval was missing.
        let question = self.authorizer.approvals.finish(content.as_mut().err());
        if let Some(notifier) = &self.core.notifier
            && let Some(question) = question.as_ref().filter(|question| question.is_new)
        {
            notifier.announce_request(&question.approval_id, self.authorizer.agent(), recorder.tool);
        }
        if has_changes {
            self.core.executors.sandbox.roots_changed();
        }

        // 3. Write the call's record. If that fails, the agent gets that failure and no content.
        let content = recorder.finish(content.as_ref().err()).and(content);
        let code = content.as_ref().err().map(|failure| failure.code);
        self.core.metrics.count(recorder.tool, code, self.control.elapsed());

        match content {
            Ok(Unreleased(reply)) => reply,
            Err(failure) => self.error_reply(&failure, question.filter(|_| failure.code == Code::ApprovalRequired)),
        }
    }

    /// A failure is text only, since clients would hold a structured one to the tool's output schema.
    fn error_reply(&self, failure: &Failure, question: Option<Question>) -> Reply {
        let recorder = self.authorizer.recorder();
        let text = (self.listing.set.failure)(&Failed {
            failure,
            call_id: &recorder.id,
            approval_id: question.as_ref().map(|question| &*question.approval_id),
            tool: recorder.tool,
            arguments: self.arguments,
            executors: &self.core.executors,
        });
        Reply {
            is_error: true,
            question,
            ..Reply::new(Body::Text(text))
        }
    }
}

/// The reply to a call that goes on as a job. Its intent is on record, and the sandbox has masked its output.
pub(super) fn early_reply(core: &Core, listing: &Listing, arguments: &Value, result: Outcome<Value>) -> Reply {
    let failure = match result {
        Ok(result) => return Reply::new((listing.set.success)(result).in_form(core.limits.replies)),
        Err(failure) => failure,
    };
    let job_id = failure
        .details
        .as_ref()
        .and_then(|details| details.get("job_id")?.as_str());
    let text = (listing.set.failure)(&Failed {
        failure: &failure,
        call_id: job_id.unwrap_or_default(),
        approval_id: None,
        tool: &listing.definition.name,
        arguments,
        executors: &core.executors,
    });
    Reply {
        is_error: true,
        ..Reply::new(Body::Text(text))
    }
}

impl Reply {
    fn new(body: Body) -> Self {
        Self {
            size: body.size(),
            body,
            is_error: false,
            question: None,
            call_id: None,
            _made_here: (),
        }
    }
}
