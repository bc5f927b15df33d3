"""nbgrader's settings for everyone on the hub. A teacher is anyone with a course in ~/course."""

import os
from pathlib import Path

c = get_config()  # noqa: F821

if (course := Path.home() / "course" / "nbgrader_config.py").exists():
    load_subconfig(course.name, str(course.parent))  # noqa: F821
    c.CourseDirectory.root = str(course.parent)

c.Exchange.root = os.environ["MATMUL_LAB_EXCHANGE"]
