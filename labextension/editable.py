"""Puts the extension in an editable install too, which is what start.py makes."""

from setuptools.command.editable_wheel import editable_wheel


class EditableWheel(editable_wheel):
    def run(self) -> None:
        # setuptools installs data files here if `has_data()` says so, and defines no such method.
        self.distribution.has_data = self.distribution.has_data_files
        super().run()
