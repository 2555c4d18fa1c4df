"""What the barrier does with tenants whose host is lost."""

from types import SimpleNamespace

from vgpubench.campaign.barrier import Barrier
from vgpubench.hosts.tenants import ReadyTenant, Unreachable
from vgpubench.schema.jobs import JobOutcome
from vgpubench.schema.records import Tenant


def test_a_lost_host_is_waited_for_once_and_not_for_each_tenants_logs(tmp_path, monkeypatch):
    asked = []

    def tenant_on(number, host):
        def collect(job_number, destination):
            asked.append(host)
            raise Unreachable(f"{host} does not answer.")

        link = SimpleNamespace(start=lambda: None, collect=collect)
        return ReadyTenant(Tenant(name=f"tenant{number}", profile="cpu", host=host), link, on_gpu=False)

    def ignore(*_):
        return None

    status = SimpleNamespace(number=0)
    lost = JobOutcome(error="the tenant was lost")
    connection = SimpleNamespace(lost=lost, status=status, clock=None, send_job=ignore, allow=ignore, abort=ignore)
    monkeypatch.setattr("vgpubench.campaign.barrier.AgentConnection", lambda link: connection)
    tenants = [tenant_on(number, host) for number, host in enumerate("aaab")]

    ended = Barrier(tenants).run(tenants, [SimpleNamespace(starts_alone=False)] * 4, tmp_path, ignore)

    assert asked == ["a", "b"]
    assert [job.outcome for job in ended] == [lost] * 4
