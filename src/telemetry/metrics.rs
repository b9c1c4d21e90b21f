//! The process's Prometheus registry.

use std::{any::Any, collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};

/// Asking twice for one name gives the same metric, so each user declares what it needs where it needs it.
#[derive(Clone, Default)]
pub struct Metrics {
    registry: Registry,
    declared: Arc<Mutex<HashMap<&'static str, Box<dyn Any + Send>>>>,
}

impl Metrics {
    pub fn counter(&self, name: &'static str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.declare(name, || IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn unlabelled_counter(&self, name: &'static str, help: &str) -> IntCounter {
        self.declare(name, || IntCounter::new(name, help))
    }

    pub fn gauge(&self, name: &'static str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.declare(name, || IntGaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn float_gauge(&self, name: &'static str, help: &str, labels: &[&str]) -> GaugeVec {
        self.declare(name, || GaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn histogram(&self, name: &'static str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
        self.declare(name, || HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), labels))
    }

    /// Adds the `process_*` metrics, which only Linux has.
    pub fn with_process(self) -> Self {
        #[cfg(target_os = "linux")]
        self.registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("process metrics are added once");
        self
    }

    /// Everything, in the text format of version 0.0.4.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    fn declare<M: Collector + Clone + 'static>(
        &self,
        name: &'static str,
        make: impl FnOnce() -> prometheus::Result<M>,
    ) -> M {
        let mut declared = self.declared.lock();
        let metric = declared.entry(name).or_insert_with(|| {
            let metric = make().expect("metric names and labels are valid constants");
            self.registry.register(Box::new(metric.clone())).expect("a name is registered once");
            Box::new(metric)
        });
        metric.downcast_ref::<M>().expect("a metric name has one type").clone()
    }
}
