"""VMs on vSphere as a platform. The only package that imports pyvmomi.

`platform` is the way in. It turns the VMs of a `pool` into tenants. The pool reads, plans, and then changes:

- Reading: `session` makes every call, with `certificates` and `faults`. `inventory` reads vCenter, through
  `host_state` and `vm_state`, into the plain values of `state`. `ownership` tells which VMs are ours.
- Planning: the package `planning` makes plans from those values, with no call.
- Changing: `changes` carries the plans out, with the requests that `specs` and `adoption` build.

A result gets checks and facts from `guests`, `host_facts` and `cpu_ready`. The other modules serve one command each:
`overview` words `status`, `doctor` and `privileges` serve `doctor`, and `esxi`, `bundles` and `graphics` serve `host`.
"""
