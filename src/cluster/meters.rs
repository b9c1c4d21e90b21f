//! controller-runtime's metrics for one controller and its queue.

use prometheus::{Gauge, Histogram, IntCounter, IntCounterVec, IntGauge};

use crate::telemetry::Metrics;

const PASS_BUCKETS: [f64; 14] = [0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0];

pub(super) struct Meters {
    pub controller: &'static str,
    pub results: IntCounterVec,
    pub errors: IntCounter,
    pub panics: IntCounter,
    pub timeouts: IntCounter,
    pub retries: IntCounter,
    pub durations: [Histogram; 2],
    pub workers: IntGauge,
    pub most_workers: IntGauge,
    pub unfinished: Gauge,
    pub longest: Gauge,
    pub adds: IntCounter,
    pub depth: IntGauge,
    pub waiting: Histogram,
}

impl Meters {
    pub fn new(controller: &'static str, metrics: &Metrics) -> Self {
        let (by_controller, one) = (&["controller"], &[controller]);
        let (by_queue, twice) = (&["name", "controller"], &[controller; 2]);
        let counter = |name, help| metrics.counter(name, help, by_controller).with_label_values(one);
        let gauge = |name, help| metrics.gauge(name, help, by_controller).with_label_values(one);
        let queue_counter = |name, help| metrics.counter(name, help, by_queue).with_label_values(twice);
        let queue_gauge = |name, help| metrics.float_gauge(name, help, by_queue).with_label_values(twice);
        let queue_histogram =
            |name, help| metrics.histogram(name, help, by_queue, &PASS_BUCKETS).with_label_values(twice);
        let results =
            metrics.counter("controller_runtime_reconcile_total", "Passes by result.", &["controller", "result"]);
        for result in ["success", "error", "requeue", "requeue_after"] {
            results.with_label_values(&[controller, result]);
        }
        counter("controller_runtime_terminal_reconcile_errors_total", "Errors given up on. We retry every one.");
        let duration = metrics.histogram(
            "controller_runtime_reconcile_time_seconds",
            "Length of a pass.",
            by_controller,
            &PASS_BUCKETS,
        );
        let depth =
            metrics.gauge("workqueue_depth", "Keys that wait for a worker.", &["name", "controller", "priority"]);
        Self {
            controller,
            results,
            errors: counter("controller_runtime_reconcile_errors_total", "Passes that failed."),
            panics: counter("controller_runtime_reconcile_panics_total", "Passes that panicked."),
            timeouts: counter("controller_runtime_reconcile_timeouts_total", "Passes that ran out of time."),
            retries: queue_counter("workqueue_retries_total", "Passes put off after a failure."),
            durations: [
                duration.with_label_values(one),
                queue_histogram("workqueue_work_duration_seconds", "Length of a pass."),
            ],
            workers: gauge("controller_runtime_active_workers", "Passes that are running."),
            most_workers: gauge("controller_runtime_max_concurrent_reconciles", "Passes that may run at once."),
            unfinished: queue_gauge("workqueue_unfinished_work_seconds", "Summed age of the running passes."),
            longest: queue_gauge("workqueue_longest_running_processor_seconds", "Age of the oldest running pass."),
            adds: queue_counter("workqueue_adds_total", "Keys added."),
            depth: depth.with_label_values(&[controller, controller, ""]),
            waiting: queue_histogram("workqueue_queue_duration_seconds", "Time that a key waited for a worker."),
        }
    }
}

/// A replica that has stopped leading has no work in hand.
impl Drop for Meters {
    fn drop(&mut self) {
        [&self.depth, &self.workers].into_iter().for_each(|gauge| gauge.set(0));
        [&self.unfinished, &self.longest].into_iter().for_each(|gauge| gauge.set(0.0));
    }
}
