//! A streaming call's `tool-output` lines.

use std::sync::atomic::Ordering;

use base64::Engine;
use tokio::time::Instant;

use super::ends::Ends;
use super::record::Record;
use crate::mask::{Masker, OutputStream};
use crate::supervisor::outbox::{Line, Outbox, STREAM_BACKLOG};
use crate::supervisor::tenant::Turn;
use crate::wire::{OUTPUT_BASE64, Stream};

/// The most of the limit that is kept for the end of output that is too long.
const FOR_THE_END: u64 = 256 << 10;

/// Masks a call's output, and sends it. A job's goes to its log.
pub struct Streamer<'a> {
    outbox: &'a Outbox,
    record: &'a Record<'a>,
    /// For stdout and stderr.
    lanes: [Lane; 2],
    /// How much more is sent as it comes.
    at_once: u64,
    /// Takes the rest, already masked, until the command has ended.
    rest: Ends,
}

struct Lane {
    stream: Stream,
    /// A line, up to its data.
    head: String,
    mask: OutputStream,
    /// When to send what `mask` holds back, if nothing more comes.
    release: Option<Instant>,
}

impl<'a> Streamer<'a> {
    /// It sends at most `limit` bytes, the beginning and the end.
    pub fn new(record: &'a Record<'a>, limit: Option<u64>) -> Self {
        let lanes = [Stream::Stdout, Stream::Stderr].map(|stream| {
            let (id, name) =
                (serde_json::json!(record.call.handle.tool_call_id), serde_json::json!(stream));
            let head = format!(
                r#"{{"type":"tool-output","payload":{{"toolCallId":{id},"stream":{name},"data":""#
            );
            Lane { stream, head, mask: record.masker().output_stream(), release: None }
        });
        let limit = limit.unwrap_or(u64::MAX);
        let for_the_end = FOR_THE_END.min(limit.div_ceil(2));
        let (at_once, rest) = (limit - for_the_end, Ends::new(for_the_end, &Masker::default()));
        Streamer { outbox: &record.call.client.outbox, record, lanes, at_once, rest }
    }

    /// Waits until the client has read most of what it was sent.
    pub async fn room(&self) {
        if self.record.job.get().is_none() {
            self.outbox.room(STREAM_BACKLOG).await;
        }
    }

    /// Waits for the right to mask, which [`Streamer::send`] and [`Streamer::finish`] need.
    pub async fn turn(&self) -> Turn<'a> {
        self.record.turn(0).await
    }

    pub fn send(&mut self, index: usize, bytes: &[u8]) {
        if !self.record.masker().is_on() {
            return self.emit(index, bytes);
        }
        let lane = &mut self.lanes[index];
        let masked = lane.mask.push(bytes);
        let typing = self.record.typing.load(Ordering::Relaxed);
        lane.release = lane.mask.patience(typing).map(|patience| Instant::now() + patience);
        self.emit(index, &masked);
    }

    /// Waits until an output that is held back has been quiet for long enough, and sends it.
    pub async fn release_quiet(&mut self) {
        let due = (0..2).filter_map(|index| Some((self.lanes[index].release?, index))).min();
        let Some((time, index)) = due else { return std::future::pending().await };
        tokio::time::sleep_until(time).await;
        self.turn().await.run(|| self.release(index));
    }

    /// Gives the number of bytes that were left out.
    pub fn finish(mut self) -> u64 {
        (0..2).for_each(|index| self.release(index));
        let (ends, omitted) = std::mem::take(&mut self.rest).finish(&Masker::default());
        ends.iter().enumerate().for_each(|(index, bytes)| self.send_line(index, bytes));
        omitted
    }

    fn release(&mut self, index: usize) {
        if self.lanes[index].release.take().is_some() {
            let rest = self.lanes[index].mask.finish();
            self.emit(index, &rest);
        }
    }

    fn emit(&mut self, index: usize, bytes: &[u8]) {
        let (now, later) = bytes.split_at(self.at_once.min(bytes.len() as u64) as usize);
        self.at_once -= now.len() as u64;
        self.rest.push(index, later);
        self.send_line(index, now);
    }

    /// Base64 needs no escaping, so this skips the serializer's pass over it.
    fn send_line(&self, index: usize, bytes: &[u8]) {
        const TAIL: &str = "\"}}\n";
        if bytes.is_empty() {
            return self.record.stop_if_withheld();
        }
        let Lane { stream, head, .. } = &self.lanes[index];
        self.record.note_output(*stream, bytes);
        if let Some(job) = self.record.job.get() {
            return job.append(bytes);
        }
        let mut line = String::with_capacity(head.len() + bytes.len().div_ceil(3) * 4 + TAIL.len());
        line.push_str(head);
        OUTPUT_BASE64.encode_string(bytes, &mut line);
        line.push_str(TAIL);
        self.outbox.send_line(Line::from_json(line.into()).charged_to(&self.record.tenant.unread));
    }
}
