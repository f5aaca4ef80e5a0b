# In force in an ms-swift checkout. A specgen.yaml there overrides it key by key.
recipes: []
scripts: ["*.sh"]
