//! Runs one connection's commands, in order.
//!
//! An ID is made only for a command that has arrived. Equal commands that arrived together are drawn for together.

use snowlease_core::id::generator::Request;

use super::backlog::{Repeated, Transaction};
use super::command::{Command, IdForm};
use super::wire::{End, Wire};
use crate::net::connection::Connection;
use crate::sequence::Shape;
use crate::service::problem::Problem;
use crate::service::{Count, Service};

/// This many equal commands count as a batch, and so give way to callers who want one ID.
const SMALLEST_BATCH: usize = 16;

pub async fn serve(connection: Connection, service: &Service) {
    let mut session = Session { wire: Wire::new(connection), service, transaction: None };
    let Err(end) = session.run().await;
    match end {
        End::Closed => {}
        End::Garbled(error) => session.refuse(&Problem::bad_request(
            "protocol-error",
            format!("Protocol error: {error}"),
            "reconnect, and send Redis commands",
        )),
        End::Failed(error) => return tracing::debug!(%error, "a connection failed"),
    }
    session.wire.close().await;
}

struct Session<'a> {
    wire: Wire,
    service: &'a Service,
    transaction: Option<Transaction>,
}

impl Session<'_> {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            let Repeated { command, times, .. } = self.wire.next().await?;
            match (command, &mut self.transaction) {
                (None, _) => {}
                (Some(Err(problem)), _) => {
                    // Its EXEC may be among the commands that found no room.
                    self.transaction.take_if(|_| problem.code == "pipeline-too-long");
                    self.abort_with(&problem, times).await?;
                }
                (Some(Ok(step @ (Command::Multi | Command::Exec | Command::Discard | Command::Quit))), _) => {
                    for _ in 0..times {
                        self.step(&step).await?;
                    }
                }
                (Some(Ok(command)), Some(transaction)) => match transaction.queue(command, times) {
                    Ok(()) => (0..times).for_each(|_| self.wire.replies.status("QUEUED")),
                    Err(problem) => self.abort_with(&problem, times).await?,
                },
                (Some(Ok(command)), None) => self.repeat(&command, times).await?,
            }
        }
    }

    /// Runs a command that opens or ends a transaction, or the connection.
    async fn step(&mut self, step: &Command) -> Result<(), End> {
        let misplaced = |cause| Problem::bad_request("bad-transaction", cause, "send MULTI, the commands, then EXEC");
        match (step, self.transaction.take()) {
            (Command::Quit, _) => {
                self.wire.replies.status("OK");
                return Err(End::Closed);
            }
            (Command::Multi, None) => {
                self.transaction = Some(Transaction::default());
                self.wire.replies.status("OK");
            }
            (Command::Multi, open) => {
                self.transaction = open;
                self.refuse(&misplaced("MULTI calls can not be nested"));
            }
            (_, None) => self.refuse(&misplaced("there is no MULTI to end")),
            (Command::Discard, Some(_)) => self.wire.replies.status("OK"),
            (_, Some(transaction)) if transaction.is_aborted => self.refuse(&Problem::bad_request(
                "transaction-aborted",
                "Transaction discarded because of previous errors",
                "correct the command that failed",
            )),
            (_, Some(transaction)) => {
                self.wire.replies.array(transaction.commands.iter().map(|(_, times)| times).sum());
                for (command, times) in &transaction.commands {
                    self.repeat(command, *times).await?;
                }
            }
        }
        self.wire.share_the_thread().await
    }

    async fn repeat(&mut self, command: &Command, mut times: usize) -> Result<(), End> {
        while times > 0 {
            let answered = match command {
                Command::Id(form) => self.ids(*form, times).await,
                Command::Ids(count) => self.batch(*count).await?,
                Command::Sequence { key, count } => self.values(key, *count, times).await,
                Command::Chat(chat) => self.wire.replies.chat(chat).map(|()| 1),
                Command::Multi | Command::Exec | Command::Discard | Command::Quit => return Ok(()),
            };
            match answered {
                Ok(answered) => times -= answered,
                // The repeats would fail too, each after the same wait.
                Err(problem) => return self.abort_with(&problem, times).await,
            }
            self.wire.share_the_thread().await?;
        }
        Ok(())
    }

    /// Answers at least one of `times` requests for an ID, and says how many.
    #[inline]
    async fn ids(&mut self, form: IdForm, times: usize) -> Result<usize, Problem> {
        // A window that is too small for all may still hold some.
        if times >= SMALLEST_BATCH
            && let Ok(runs) = self.service.ids.many(Request::plain(times as u32)).await
        {
            runs.into_iter().flatten().for_each(|id| self.wire.replies.id(id, form));
            return Ok(times);
        }
        let id = self.service.id().await?;
        self.wire.replies.id(id, form);
        Ok(1)
    }

    async fn batch(&mut self, count: Count) -> Result<Result<usize, Problem>, End> {
        let runs = match self.service.ids.many(Request::plain(count.get())).await {
            Ok(runs) => runs,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        self.wire.replies.array(count.get() as usize);
        for id in runs.into_iter().flatten() {
            self.wire.replies.id(id, IdForm::Text);
            self.wire.share_the_thread().await?;
        }
        Ok(Ok(1))
    }

    /// Answers at least one of `times` requests for `count` values, and says how many.
    async fn values(&mut self, key: &str, count: Count, times: usize) -> Result<usize, Problem> {
        let sequences = &self.service.sequences;
        if count == Count::ONE
            && let Some(all) = Count::new(times).filter(|&all| all != Count::ONE)
            && let Some(Ok(values)) = sequences.try_next(key, all, Shape::Integers)
        {
            values.for_each(|value| self.wire.replies.integer(value));
            return Ok(times);
        }
        let values = sequences.next(key, count, Shape::Consecutive).await?;
        self.wire.replies.integer(values.last().unwrap_or_default());
        Ok(1)
    }

    /// Refuses `times` commands, and with them any transaction that is open.
    async fn abort_with(&mut self, problem: &Problem, times: usize) -> Result<(), End> {
        self.transaction.iter_mut().for_each(Transaction::abort);
        for _ in 0..times {
            self.refuse(problem);
            self.wire.share_the_thread().await?;
        }
        Ok(())
    }

    fn refuse(&mut self, problem: &Problem) {
        self.service.metrics.count_refusal(problem);
        self.wire.replies.problem(problem);
    }
}
