"""A tiny model of every task, for the table in test_every_task.py."""

from task_toys import heads, objects, prompted, ranking, spans

TOYS = heads.TOYS | prompted.TOYS | ranking.TOYS | spans.TOYS | objects.TOYS
