import { defineConfig } from 'vitest/config';

// Apart from the main configuration, so that nothing but `npm run test:live` reaches the real API.
export default defineConfig({ test: { include: ['test/live/*.live.ts'], testTimeout: 300_000 } });
