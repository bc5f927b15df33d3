// Highlights %%cuda cells as C++. JupyterLab loads a prebuilt extension as an object with `init`
// and `get`, which is little enough to write directly, so this file is its own source.
(() => {
  const CPP = "text/x-c++src";
  const CUDA_CELL = /^(?:[ \t]*(?:(?:#|\/\/).*)?\r?\n)*[ \t]*%%cuda/; // perhaps below comments
  let shared;

  function watch(notebook) {
    const watched = new WeakSet();
    const watchNewCells = () => {
      for (const cell of notebook.model?.cells ?? []) {
        if (cell.type !== "code" || watched.has(cell)) continue;
        watched.add(cell);
        const update = () => {
          if (CUDA_CELL.test(cell.sharedModel.getSource())) cell.mimeType = CPP;
          else if (cell.mimeType === CPP) cell.mimeType = notebook.codeMimetype;
        };
        cell.contentChanged.connect(update, notebook);
        // A kernel that starts gives every cell its own language again.
        cell.mimeTypeChanged.connect(() => queueMicrotask(() => cell.isDisposed || update()), notebook);
        update();
      }
    };
    notebook.model.cells.changed.connect(watchNewCells, notebook);
    watchNewCells();
  }

  (window._JUPYTERLAB ??= {})["matmul-lab"] = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const versions = Object.values(shared["@jupyterlab/notebook"]);
      const { INotebookTracker } = (await (versions.find((v) => v.loaded) ?? versions[0]).get())();
      const plugin = {
        id: "matmul-lab:cuda-cells",
        description: "Highlights %%cuda cells as C++.",
        autoStart: true,
        requires: [INotebookTracker],
        activate(app, tracker) {
          tracker.forEach((panel) => watch(panel.content));
          tracker.widgetAdded.connect((_, panel) => watch(panel.content));
        },
      };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
