"""The controllers of CronJobs, JobFlows and JobTemplates."""
