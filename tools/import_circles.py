"""A contract for import-linter: no files of a package import each other in a circle.

Its own `acyclic_siblings` compares whole folders, and so refuses more than circles of files.
"""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, fields, output


class NoCircles(Contract):
    package = fields.StringField()

    def check(self, graph, verbose):
        files = {self.package, *graph.find_descendants(self.package)}
        imports = {file: graph.find_modules_directly_imported_by(file) & files for file in files}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" imports\n".join(check.metadata["circle"]))
