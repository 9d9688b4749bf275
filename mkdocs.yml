site_name: modelhook
site_description: One call for any generative model, with tools.

theme:
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - index.md
  - Guides:
      - guides/chat-app.md
      - guides/support-agent.md
      - guides/extraction.md
      - guides/documents.md
      - guides/local-models.md
      - guides/from-llm.md
  - Basics:
      - calls.md
      - tools.md
      - approval.md
      - output.md
      - conversations.md
      - embeddings.md
      - errors.md
  - In production:
      - agents.md
      - costs.md
      - prices.md
      - middleware.md
      - cache.md
      - observers.md
      - history.md
      - http.md
      - testing.md
  - Providers:
      - providers.md
      - gemini.md
      - gemini-media.md
      - gemini-stores.md
      - gemini-caches.md
      - openai.md
      - anthropic.md
      - ollama.md
      - llm.md
  - More tools:
      - gemini-tools.md
      - local-tools.md
      - file-search.md
      - tool-search.md
      - mcp.md
      - computer-use.md
      - live.md
  - Command and server:
      - cli.md
      - settings.md
      - batches.md
      - prompts.md
      - serve.md
      - page.md
  - Plugins:
      - plugins/index.md
      - plugins/tutorial.md
      - plugins/other-models.md
      - plugins/middleware.md
      - plugins/loaders.md
      - plugins/tools.md
      - plugins/reference.md
      - plugins/http.md
      - plugins/conformance.md
      - plugins/genkit.md
      - plugins/directory.md
  - Project:
      - architecture.md
      - api.md
      - api-plugins.md
      - performance.md
      - tool-accuracy.md

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
