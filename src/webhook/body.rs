//! Reads request bodies within a limit on their size, their pace and the bytes held by all of them together.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::answer::Refusal;

const MIB: usize = 1 << 20;
/// Real reviews are smaller. They draw on no budget, so nobody can crowd them out; the limit on connections bounds them.
const USUAL_SIZE: usize = MIB / 8;
/// The API server gives a webhook 30 s at most.
const WHOLE_BODY: Duration = Duration::from_secs(30);
const BETWEEN_CHUNKS: Duration = Duration::from_secs(5);
const DISCARDING: Duration = Duration::from_secs(2);

pub struct Intake {
    largest: usize,
    in_flight: Arc<Semaphore>,
    /// Decoding can take many times a body's size, so no more than the largest body's worth is decoded at once.
    at_work: Arc<Semaphore>,
}

/// A whole body, counted against the budget until it is dropped.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    charge: Option<OwnedSemaphorePermit>,
}

pub struct Rejected {
    pub refusal: Refusal,
    pub message: String,
    /// What had arrived, which may hold the uid.
    pub start: Vec<u8>,
}

impl Received {
    /// Whether working on it would keep other requests waiting.
    pub fn is_large(&self) -> bool {
        self.bytes.len() > USUAL_SIZE
    }
}

impl Intake {
    pub fn new(largest_mib: usize, in_flight_mib: usize) -> Self {
        let budget = |bytes| Arc::new(Semaphore::new(bytes));
        Self { largest: largest_mib * MIB, in_flight: budget(in_flight_mib * MIB), at_work: budget(largest_mib * MIB) }
    }

    pub async fn receive(&self, mut body: Body) -> Result<Received, Rejected> {
        let mut received = Received::default();
        let outcome =
            timeout(WHOLE_BODY, self.fill(&mut body, &mut received)).await.unwrap_or_else(|_| Err(too_slow()));
        let Err((refusal, message)) = outcome else { return Ok(received) };
        // Closing a socket with unread bytes resets it, and the sender would lose the answer.
        tokio::spawn(timeout(DISCARDING, async move { while let Some(Ok(_)) = body.frame().await {} }));
        Err(Rejected { refusal, message, start: received.bytes })
    }

    /// Bytes are charged as they arrive, so announcing a large body and sending none of it costs others nothing.
    async fn fill(&self, body: &mut Body, received: &mut Received) -> Result<(), (Refusal, String)> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check_size(announced)?;
        received.bytes.reserve_exact(announced);
        while let Some(frame) = timeout(BETWEEN_CHUNKS, body.frame()).await.map_err(|_| too_slow())? {
            let frame = frame.map_err(|error| (Refusal::BadRequest, format!("the body was cut off: {error}")))?;
            let Some(chunk) = frame.data_ref() else { continue };
            let size = announced.max(received.bytes.len() + chunk.len());
            self.check_size(size)?;
            if size > USUAL_SIZE {
                self.charge(received, chunk.len())
                    .ok_or((Refusal::Unavailable, "too many bytes are in flight; try again".to_owned()))?;
            }
            received.bytes.extend_from_slice(chunk);
        }
        Ok(())
    }

    fn charge(&self, received: &mut Received, bytes: usize) -> Option<()> {
        let mut charge = self.in_flight.clone().try_acquire_many_owned(u32::try_from(bytes).ok()?).ok()?;
        if let Some(earlier) = received.charge.take() {
            charge.merge(earlier);
        }
        received.charge = Some(charge);
        Some(())
    }

    /// Waits until a large body may be decoded, which it may for as long as the result is kept.
    pub async fn turn(&self, received: &Received) -> Option<OwnedSemaphorePermit> {
        self.at_work.clone().acquire_many_owned(u32::try_from(received.bytes.len()).ok()?).await.ok()
    }

    fn check_size(&self, size: usize) -> Result<(), (Refusal, String)> {
        if size <= self.largest {
            return Ok(());
        }
        Err((Refusal::TooLarge, format!("the request is larger than the limit of {} MiB", self.largest / MIB)))
    }
}

fn too_slow() -> (Refusal, String) {
    (Refusal::Timeout, "the body arrived too slowly".to_owned())
}
