//! The conformance driver for the blocking calls.

use std::thread;

use snowlease_client::{DecodeOptions, Result, Snowlease};
use snowlease_client_driver::{Call, Command, Fallible, Record, Work, client, described, joined, print, serve, ticket};

fn main() -> Fallible<()> {
    let client = client()?;
    serve(|command| match command {
        Command::Draw { threads, work } => thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(|| perform(&client, &work))).collect();
            let mut records = Vec::new();
            for thread in threads {
                records.extend(thread.join().map_err(|_| "a thread panicked")?);
            }
            Ok(records)
        }),
        Command::Fork(work) => in_child(|| print(&perform(&client, &work)).is_ok()).map(|()| Vec::new()),
        Command::Close => {
            client.iter().for_each(Snowlease::close);
            Ok(Vec::new())
        }
    })
}

fn perform(client: &Result<Snowlease>, work: &Work) -> Vec<Record> {
    let mut records = Vec::new();
    for call in work.calls() {
        let began = ticket();
        let outcome = client.as_ref().map_err(Clone::clone).and_then(|client| make(client, call));
        let has_failed = outcome.is_err();
        records.push(Record { began, ended: ticket(), outcome });
        if has_failed {
            break;
        }
        if let Some(pause) = work.pause {
            thread::sleep(pause);
        }
    }
    records
}

fn make(client: &Snowlease, call: &Call) -> Result<String> {
    Ok(match call {
        Call::Id => client.next_id()?.to_string(),
        Call::Ids(count) => joined(client.next_ids(*count)?),
        Call::Text(format) => client.next_text_id(*format)?,
        Call::Texts(count, format) => client.next_text_ids(*count, *format)?.join(" "),
        Call::Encode(format, id) => format.encode(*id)?,
        Call::Read(format, text) => {
            described(call, client.decode_with(text, DecodeOptions::default().format(*format))?)
        }
        Call::Gene(key, shards) => client.next_gene_id(key, *shards)?.to_string(),
        Call::Genes(count, key, shards) => joined(client.next_gene_ids(key, *shards, *count)?),
        Call::Suffix(key) => client.next_suffix_id(key)?,
        Call::Suffixes(count, key) => client.next_suffix_ids(key, *count)?.join(" "),
        Call::Value(key) => client.next_value(key)?,
        Call::Values(count, key) => client.sequence(key)?.next_values(*count)?.join(" "),
        Call::Number(key) => client.sequence(key)?.next_number()?.to_string(),
        Call::Uuid7 => client.next_uuid()?,
        Call::Uuid4 => client.next_uuid_v4()?,
        Call::Uuids7(count) => client.next_uuids(*count)?.join(" "),
        Call::Uuids4(count) => client.next_uuids_v4(*count)?.join(" "),
        Call::Decode(id) | Call::Note(id) => described(call, client.decode(id)?),
    })
}

#[allow(unsafe_code)]
fn in_child(succeeds: impl FnOnce() -> bool) -> Fallible<()> {
    // SAFETY: the only other threads are the library's, and surviving those is what the suite tests.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let code = i32::from(!succeeds());
        // SAFETY: it has no precondition, and skips the clean-up that belongs to the parent.
        unsafe { libc::_exit(code) }
    }
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    if child < 0 || unsafe { libc::waitpid(child, &raw mut status, 0) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    if status == 0 { Ok(()) } else { Err(format!("the child ended with the status {status}").into()) }
}
