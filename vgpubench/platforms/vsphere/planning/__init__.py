"""Decides what must change for the pool to match a scenario, and whether it does. Pure: it sees only an `Inventory`.

`planner` is the way in. For each of the scenario's hosts it makes a `plan.HostPlan`, in these steps:

1. `gpu_choice` picks the host and each tenant's GPU devices. `vgpu_types` finds the host's name for a profile.
2. `assignment` gives each tenant a VM of the pool, or the name for a new clone, and `cloning` says how to make that.
3. `desired_vm` says what each VM should be, with cloud-init's data from `guestinfo`, and how it differs now.
4. `preflight` checks that the plan can be carried out.

`placement` checks running VMs against a plan, and `lookup` finds the objects that the lab file names.
"""
