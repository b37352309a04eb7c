//! Getting one call its approval, and confirmation of its deletes.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::approvals::{Answers, Approver, Draft, Ticket};
use super::calls::Phase;
use super::life::Life;
use super::record::Record;
use super::refusal::Refusal;
use super::{arguments, crunch};
use crate::policy::{Gate, Plan, Route};
use crate::protocol::{
    ApprovalKind, ApprovalRequest, ErrorCode, Failure, Reply, ToolArgs, printable,
};

/// What has been asked and answered for one call.
pub struct Consent<'a> {
    life: &'a Life,
    route: &'a Route,
    record: &'a Record<'a>,
    /// As the caller sent them, and as an approver sees them.
    args: &'a ToolArgs,
    workspace: Option<String>,
    pub approved_by: Vec<Approver>,
    confirmed_by: Vec<Approver>,
    /// The question about deletes that nobody could be asked.
    pub retry_id: Option<String>,
}

/// Why a question did not end in a yes.
enum No {
    /// Nobody can be asked now. The question with this id stays open.
    Later(String),
    Denied(Approver),
    Expired,
}

impl<'a> Consent<'a> {
    pub fn new(
        life: &'a Life,
        route: &'a Route,
        record: &'a Record<'a>,
        args: &'a ToolArgs,
        dir: Option<&Path>,
    ) -> Self {
        let workspace = dir.map(|path| path.to_string_lossy().into_owned());
        let (approved_by, confirmed_by) = (Vec::new(), Vec::new());
        Consent { life, route, record, args, workspace, approved_by, confirmed_by, retry_id: None }
    }

    /// Spends the answer that a retry presents, and asks for what the gate still needs.
    pub async fn approve_tool(&mut self, gate: &Gate) -> Result<(), Refusal> {
        let approvals = &self.life.supervisor.approvals;
        let presented = self.life.request.approval_id.as_deref();
        let mut ticket =
            presented.and_then(|id| approvals.resume(id, &self.subject(), gate.approvals));
        let unfit = presented.is_some() && ticket.is_none();
        if let Some(deletes) = ticket.take_if(|ticket| ticket.kind == ApprovalKind::Delete) {
            let why = "the call deletes files";
            self.confirmed_by =
                self.settle(deletes).await.map_err(|no| self.refusal(no, why, false))?;
        }
        let ticket = match ticket {
            Some(ticket) => ticket,
            None if gate.approvals == 0 => return Ok(()),
            None => {
                let what = arguments::describe(self.args, &self.life.request);
                self.open(ApprovalKind::Tool, what, gate.why(), gate.approvals)?
            }
        };
        // A call that needs both answers can present only one id, so this one carries the other.
        self.confirmed_by.clone_from(&ticket.confirmed_by);
        let answer = self.settle(ticket).await;
        self.approved_by = answer.map_err(|no| self.refusal(no, &gate.why(), unfit))?;
        Ok(())
    }

    /// Asks about the running call's first delete. An error is the hint of each refused one.
    pub async fn confirm_delete(&mut self, path: &Path, plan: &Plan) -> Result<(), String> {
        if self.confirmed_by.is_empty() {
            self.confirmed_by = self.ask_about_delete(path, plan).await?;
        }
        self.record.confirmed(&self.confirmed_by);
        Ok(())
    }

    async fn ask_about_delete(
        &mut self,
        path: &Path,
        plan: &Plan,
    ) -> Result<Vec<Approver>, String> {
        let path = printable(&self.record.masker.mask_text(&path.to_string_lossy()));
        let call = arguments::describe(self.args, &self.life.request);
        let what = format!("delete {path}, and whatever else this call deletes ({call})");
        let why = format!("filesystem.delete is \"confirm\", set by {}", plan.files.delete_layer);
        let ticket = self.open(ApprovalKind::Delete, what, why, 1);
        let ticket = ticket.map_err(|refusal| refusal.failure().message)?;
        self.life.call.enter(Phase::Paused);
        let answer = self.settle(ticket).await;
        self.life.call.enter(Phase::Running);
        const ALWAYS: &str = "or set filesystem.delete to \"allow\"";
        answer.map_err(|no| match no {
            No::Later(_) if self.life.supervisor.private => {
                format!("confirm deletes with `paddock run --yes`, {ALWAYS}")
            }
            No::Later(id) => {
                let hint = format!(
                    "to confirm, run `paddock approve {id}` and repeat the call with that \
                     approvalId, or use `paddock run --yes`, {ALWAYS}"
                );
                self.retry_id = Some(id);
                hint
            }
            No::Denied(by) => {
                format!("{by} did not confirm the delete; repeat the call to ask again")
            }
            No::Expired => {
                "nobody confirmed the delete in time; repeat the call to ask again".into()
            }
        })
    }

    fn open(
        &self,
        kind: ApprovalKind,
        what: String,
        why: String,
        approvers: u32,
    ) -> Result<Ticket<'a>, Refusal> {
        let shown = ApprovalRequest {
            approval_id: String::new(),
            tool_call_id: self.life.call.tool_call_id.clone(),
            kind,
            agent_id: self.route.agent.id.clone(),
            tool: self.args.tool(),
            args: self.life.request.args.clone(),
            workspace: self.workspace.clone(),
            what,
            why,
            remaining: approvers,
            expires_in_ms: 0,
        };
        let draft = Draft {
            shown,
            uid: self.route.uid,
            subject: self.subject(),
            bytes: self.life.held.bytes(),
            timeout: self.route.policy.settings.supervisor.approval_timeout,
            confirmed_by: self.confirmed_by.clone(),
        };
        self.life.supervisor.approvals.open(draft).map_err(Refusal::unavailable)
    }

    /// Everything that decides what the call does.
    fn subject(&self) -> [u8; 32] {
        let (route, call) = (self.route, &self.life.request);
        let who = (route.uid, &route.agent.id, route.session.as_ref().map(|key| &key.text));
        let narrowing = (call.workspace_access, &call.mode, &call.resources);
        let bound = (who, self.args, &self.workspace, &call.mounts, narrowing, call.takes_input());
        crunch(self.life.held.bytes(), || {
            let mut digest = Sha256::new();
            serde_json::to_writer(&mut digest, &bound).expect("all of it was read from JSON");
            digest.finalize().into()
        })
    }

    /// Gives who approved.
    async fn settle(&self, mut ticket: Ticket<'a>) -> Result<Vec<Approver>, No> {
        let may_answer = self.route.approver || ticket.kind == ApprovalKind::Delete;
        let answers = match ticket.settled() {
            Some(answers) => answers,
            None if self.life.request.approvals && may_answer => self.ask(&mut ticket).await?,
            None => return Err(No::Later(ticket.keep_for_retry())),
        };
        answers.denied_by.map_or(Ok(answers.approved_by), |by| Err(No::Denied(by)))
    }

    async fn ask(&self, ticket: &mut Ticket<'a>) -> Result<Answers, No> {
        let connection = &self.life.connection;
        let shown = ticket.show(&self.life.call.tool_call_id).ok_or(No::Expired)?;
        connection.outbox.send(&Reply::ApprovalRequest(Box::new(shown)));
        let answers = ticket.wait().await;
        // The caller may have a prompt to take down.
        if answers.as_ref().is_none_or(|answers| answers.connection != Some(connection.id)) {
            let approved = answers.as_ref().is_some_and(|answers| answers.denied_by.is_none());
            let approval_id = ticket.id.clone();
            connection.outbox.send(&Reply::ApprovalResult { approval_id, approved, remaining: 0 });
        }
        answers.ok_or(No::Expired)
    }

    fn refusal(&self, no: No, why: &str, unfit: bool) -> Refusal {
        let tool = self.args.tool().name();
        let denied = |message| Refusal::new(ErrorCode::ApprovalDenied, message);
        let id = match no {
            No::Denied(by) => {
                return denied(format!("Approval denied: {by} refused this call of {tool}"));
            }
            No::Expired => {
                return denied(format!(
                    "Approval denied: the question about {tool} expired unanswered"
                ));
            }
            No::Later(id) => id,
        };
        let stale = match unfit {
            true => " (the approvalId given is spent, expired, or for another call)",
            false => "",
        };
        let remedy = match self.life.supervisor.private {
            true => "answer at a terminal, or pass --yes".into(),
            false => format!(
                "an approver can run `paddock approve {id}`; then repeat the call with that approvalId"
            ),
        };
        let message = format!("Approval required for {tool}: {why}{stale}; {remedy}");
        Refusal::Failure(Failure {
            approval_id: Some(id),
            ..Failure::new(ErrorCode::ApprovalRequired, message)
        })
    }
}
