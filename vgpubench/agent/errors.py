"""How a job fails."""


class JobFailed(Exception):
    """The job cannot give a result. The message becomes the reason in its record."""


JOB_ERRORS = (JobFailed, OSError, ValueError)
"""These end the job, and the agent goes on to the next. Any other exception ends the agent."""
