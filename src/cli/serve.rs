//! `portcullis serve`: starts the listeners, the caches and the controllers, and stops them in reverse.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context as _, bail};
use clap::{ArgMatches, FromArgMatches};
use tempfile::NamedTempFile;
use tokio::{
    runtime::{Builder, Handle},
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::{
    FAMILIES, invitation,
    serve_flags::{ServeFlags, own_namespace},
};
use crate::{
    cluster::{Api, Key, Lease, StoredObjects, World},
    family::Context,
    server::{
        self, BindAddress, Drain, Listener, Readiness,
        certificate::{self, ServingCertificate},
    },
    tasks::Tasks,
    telemetry::{Metrics, logs},
    webhook::{self, Endpoints},
};

/// With the shutdown delay, this fits in the kubelet's 30 s of grace.
const LONGEST_FINISH: Duration = Duration::from_secs(15);
/// One thread answers tens of thousands of reviews a second, and each costs memory.
const MOST_SERVING_THREADS: usize = 4;

pub fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let flags = ServeFlags::from_arg_matches(matches)?;
    logs::install(&flags.logs);
    // The usual soft limit of 1,024 is below our limit on connections.
    let _ = rlimit::increase_nofile_limit(8192);
    // Caches and controllers keep to this thread, so that no review waits behind a relist.
    let background = Builder::new_current_thread().enable_all().build()?;
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_SERVING_THREADS));
    let serving = Builder::new_multi_thread().worker_threads(threads).max_blocking_threads(4).enable_all().build()?;
    let outcome = background.block_on(serve(&flags, matches, serving.handle()));
    serving.shutdown_background();
    background.shutdown_background();
    outcome
}

async fn serve(flags: &ServeFlags, matches: &ArgMatches, serving: &Handle) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (metrics, tasks) = (Metrics::default().with_process(), Tasks::here());
    let certificate = ServingCertificate::new(&metrics);
    let tls = flags.tls.server_config(certificate.clone())?;
    let (concurrency, namespace) = (flags.concurrency()?, flags.namespace());
    let world = if flags.runs_from_files() {
        World::of_files(StoredObjects::read(&flags.objects)?)
    } else {
        World::of_cluster(Api::connect(&flags.connection, &metrics).await?, tasks.clone())
    };
    let context =
        Context { world, metrics, matches: matches.clone(), own_namespace: own_namespace(), namespace, concurrency };

    let mut server = Server {
        flags,
        context,
        serving: tasks.on(serving.clone()),
        tasks,
        drain: Drain::default(),
        readiness: Readiness::default(),
    };
    let _trusted_file = server.start_webhooks(certificate, tls)?;
    server.start_pages()?;
    let controllers = server.start_controllers()?;

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        name = server.tasks.first_to_end() => bail!("stopping, since the {name} has died"),
    }
    info!(delay = ?flags.shutdown_delay(), "shutting down");
    server.drain.begin();
    let finish_serving = async {
        sleep(flags.shutdown_delay()).await;
        if timeout(LONGEST_FINISH, server.drain.finish()).await.is_err() {
            warn!("giving up on requests that are still in flight");
        }
    };
    tokio::join!(controllers.stop(), finish_serving);
    Ok(())
}

struct Server<'f> {
    flags: &'f ServeFlags,
    context: Context,
    tasks: Tasks,
    /// For tasks that answer requests.
    serving: Tasks,
    drain: Drain,
    readiness: Readiness,
}

impl Server<'_> {
    /// Returns the file that holds a throwaway certificate, if one was made.
    fn start_webhooks(
        &mut self,
        certificate: Arc<ServingCertificate>,
        tls: rustls::ServerConfig,
    ) -> anyhow::Result<Option<NamedTempFile>> {
        let Self { flags, context, .. } = &*self;
        let chosen = flags.webhooks()?;
        let address = flags.listen_on(BindAddress::new(flags.webhook_host, flags.webhook_port));
        let Some(listener) = Listener::bind(address)? else { return Ok(None) };
        let webhooks = chosen.iter().map(|webhook| Ok((webhook.route, (webhook.build)(context)?.into())));
        let webhooks: Vec<_> = webhooks.collect::<anyhow::Result<_>>()?;

        let trusted_file = match flags.webhook_cert_dir.clone().or_else(certificate::files::usual_folder) {
            Some(folder) => {
                self.tasks
                    .spawn("certificate reloader", certificate::files::load(folder, certificate, &context.metrics)?);
                None
            }
            None => certificate::throwaway::make(&certificate, flags.webhook_host)?,
        };
        info!(address = %listener.address, "serving webhooks");
        if let Some(line) =
            trusted_file.as_ref().and_then(|file| invitation::curl_line(&webhooks, listener.address, file.path()))
        {
            println!("To see a refusal, run:\n\n{line}\n");
        }

        let converters = FAMILIES.iter().flat_map(|family| family.converters).copied().collect();
        let router = webhook::router(Endpoints { webhooks, converters, warn_only: flags.warn_only }, &context.metrics);
        self.serving.spawn("webhook listener", listener.serve(router, Some(tls), self.drain.clone()));

        let (world, loaded) = (context.world.clone(), Arc::new(AtomicBool::new(false)));
        let is_loaded = loaded.clone();
        self.readiness.require("caches", move || is_loaded.load(Relaxed));
        tokio::spawn(async move {
            world.loaded().await;
            loaded.store(true, Relaxed);
        });
        Ok(trusted_file)
    }

    /// These stay up until the process ends.
    fn start_pages(&mut self) -> anyhow::Result<()> {
        let drain = self.drain.clone();
        self.readiness.require("shutdown", move || !drain.has_begun());
        for (name, address, router) in [
            ("metrics listener", self.flags.metrics_bind_address, server::metrics_page(self.context.metrics.clone())),
            ("probe listener", self.flags.health_probe_bind_address, server::probes(self.readiness.clone())),
        ] {
            if let Some(listener) = Listener::bind(self.flags.listen_on(address))? {
                self.serving.spawn(name, listener.serve(router, None, Drain::default()));
            }
        }
        Ok(())
    }

    fn start_controllers(&self) -> anyhow::Result<Controllers> {
        let (controllers, context) = (Controllers::default(), &self.context);
        for entry in self.flags.controllers()? {
            let controller = (entry.build)(context)?;
            let mut lease = self.flags.leader_elect.then(|| self.lease(entry.lease)).transpose()?;
            let stopping = controllers.stopping.clone();
            let running = controllers.running.token();
            self.tasks.spawn(format!("controller of {}", entry.lease), async move {
                let work = async {
                    match &mut lease {
                        Some(lease) => lease.lead(|| controller.run()).await,
                        None => controller.run().await,
                    }
                };
                stopping.run_until_cancelled(work).await;
                if let Some(lease) = &mut lease {
                    lease.release().await;
                }
                drop(running);
            });
        }
        Ok(controllers)
    }

    fn lease(&self, name: &str) -> anyhow::Result<Lease> {
        let Context { world, metrics, namespace, own_namespace, .. } = &self.context;
        // A list of namespaces names no place for a Lease.
        let namespace = namespace.as_ref().filter(|name| !name.contains(',')).or(own_namespace.as_ref());
        let namespace = namespace.context("outside a pod, --leader-elect needs --namespace or POD_NAMESPACE")?;
        Ok(Lease::new(&world.cluster()?, Key::new(namespace, name), metrics))
    }
}

#[derive(Default)]
struct Controllers {
    stopping: CancellationToken,
    running: TaskTracker,
}

impl Controllers {
    /// Drops the passes under way, then releases the Leases. Every pass is safe to cut short.
    async fn stop(self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }
}
