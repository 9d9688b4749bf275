site_name: modelhook
site_description: One call for any generative model, with tools.

theme:
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - index.md
  - Guides: [guides/local-models.md, guides/extraction.md, guides/documents.md, guides/from-llm.md, guides/support-agent.md, guides/chat-app.md]
  - Basics: [calls.md, tools.md, approval.md, agents.md, costs.md, output.md, conversations.md, embeddings.md, errors.md]
  - Providers: [providers.md, gemini.md, ollama.md, openai.md, anthropic.md, llm.md]
  - More tools: [gemini-tools.md, gemini-media.md, gemini-stores.md, gemini-caches.md, local-tools.md, file-search.md, tool-search.md, mcp.md, computer-use.md, live.md]
  - Around the call: [cli.md, settings.md, batches.md, history.md, serve.md, page.md, prompts.md, cache.md, prices.md, middleware.md, observers.md, http.md, testing.md]
  - Plugins:
      - plugins/index.md
      - plugins/tutorial.md
      - plugins/other-models.md
      - plugins/middleware.md
      - plugins/loaders.md
      - plugins/tools.md
      - plugins/reference.md
      - plugins/conformance.md
      - plugins/genkit.md
      - plugins/directory.md
  - Project: [architecture.md, api.md, api-plugins.md, performance.md, tool-accuracy.md]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
