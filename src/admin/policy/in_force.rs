//! The policy that each running server has in force, by its own stream of the log. A file on disk may say otherwise.

use std::collections::BTreeMap;

use super::dry_run::DryRun;
use crate::admin::log::LogFolders;
use crate::audit::{Filter, Found, Merge, Record, Reload, Reloaded, Start, live_streams};
use crate::base::failure::Error;
use crate::base::spelling::unspell;
use crate::gateway::Builder;
use crate::policy::Policy;
use crate::trusted::host;

#[derive(Clone)]
pub(crate) struct RunningServer {
    pub stream: String,
    /// With the policy of its latest reload.
    pub start: Start,
    /// Why its latest edit was rejected, if it was.
    pub rejected_edit: Option<String>,
}

/// It keeps its place in the log, so that only the first look reads whole streams.
#[derive(Default)]
pub(crate) struct ServerWatch {
    merge: Merge,
    servers: BTreeMap<String, RunningServer>,
}

impl ServerWatch {
    /// The latest to start is first.
    pub(crate) fn look(&mut self, gateway: &Builder) -> Result<Vec<RunningServer>, Error> {
        let folders = LogFolders::new(gateway, Vec::new())?;
        if !host::exists(&folders.live) {
            return Ok(Vec::new());
        }
        let streams = live_streams(folders.streams()?);
        let filter = Filter {
            kinds: vec!["start".into(), "reload".into()],
            ..Filter::default()
        };
        let servers = &mut self.servers;
        let passed = self.merge.pass(&streams, &filter, |found| {
            let Found::Record { stream, event } = found else {
                return Ok(());
            };
            match (&event.record, servers.get_mut(stream)) {
                (Record::Start(start), _) if !start.operator => {
                    let server = RunningServer {
                        stream: stream.into(),
                        start: start.clone(),
                        rejected_edit: None,
                    };
                    servers.insert(stream.into(), server);
                }
                (Record::Reload(Reload { trial: false, outcome }), Some(server)) => server.reloaded(outcome),
                _ => {}
            }
            Ok(())
        });
        passed.map_err(|error| folders.unreadable(&error))?;
        let running = servers.values().filter(|server| streams.contains_key(&server.stream));
        Ok(running.rev().cloned().collect())
    }
}

impl RunningServer {
    fn reloaded(&mut self, outcome: &Reloaded) {
        match outcome {
            Reloaded::Applied { policy, policy_sources } => {
                self.start.policy.clone_from(policy);
                self.start.policy_sources.clone_from(policy_sources);
                self.rejected_edit = None;
            }
            Reloaded::Refused { error } => self.rejected_edit = Some(error.clone()),
        }
    }

    pub(crate) fn policy(&self) -> Result<Policy, Error> {
        let (policy, _) = Policy::examine(&self.start.policy_sources)?;
        policy.ok_or_else(|| Error::new("this fsgate cannot read that server's policy. Use the same version for both."))
    }

    /// `gateway` has the state folder. If the roots are on another machine, only their names count.
    pub(crate) fn dry_run(&self, mut gateway: Builder) -> Result<DryRun, Error> {
        gateway.roots = self.start.roots.iter().map(|root| unspell(root).into_owned()).collect();
        let has_files = gateway.roots.iter().all(|root| host::is_folder(root));
        DryRun::with_policy(gateway, self.policy()?, has_files)
    }
}
