# In force in a verl checkout. A specgen.yaml there overrides it key by key.
recipes: []
scripts: ["*.sh"]
