"""The Jobs that CronJobs and JobFlows make, for both admission and the controllers."""
