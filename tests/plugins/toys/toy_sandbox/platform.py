"""Gives each tenant an agent on an equal part of two cores."""

import os
from contextlib import contextmanager

from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.platforms.interface import Platform
from vgpubench.schema.records import Tenant

from .keys import SandboxSection


class Sandbox(Platform):
    @contextmanager
    def deploy(self, scenario, software):
        cores = sorted(os.sched_getaffinity(0))[:2]
        count = len(scenario.profiles)
        tenants = []
        for position in range(count):
            own_cores = tuple(cores[position::count])
            name = tenant_name(position)
            info = Tenant(name=name, profile="cpu", host="sandbox", cores=len(own_cores), share=1 / count)
            agent = LocalAgent(software.install_locally(), cores=own_cores)
            tenants.append(ReadyTenant(info, agent, on_gpu=False))
        yield Deployment(tuple(tenants), "cpu")

    def status(self):
        section = self.lab.section(SandboxSection) or SandboxSection()
        return [f"{section.name} is empty."]


PLATFORM = Sandbox
