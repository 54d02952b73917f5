// What `intentgate dev` and the process that runs one version of the project say to each other.

import type { TableOptions } from '../files/index.ts';

export interface DevOptions extends TableOptions {
  pipeline: string;
  executors: string[];
  /** A file of items, which is published at the start and after each edit. */
  items?: string;
  key?: string;
  topic?: string;
  /** A script for the simulator. */
  simulate?: string;
  live?: boolean;
  /** Use the Kafka, Redis and keys of the settings, instead of new ones. */
  external?: boolean;
  docker?: boolean;
  port?: number;
  /** More files or folders whose edits cause a reload. */
  watch?: string[];
}

/** What stays the same from one version to the next. */
export interface Session {
  options: DevOptions;
  /** The addresses and keys. */
  settings: Record<string, string>;
  console: { port: number; token: string };
}

/** For each topic, the offset by partition of the first record that has not been shown. */
export type Shown = Record<string, [partition: number, offset: string][]>;

export type ToVersion = { kind: 'load'; session: Session } | { kind: 'start'; shown: Shown } | { kind: 'stop' };

export type FromVersion =
  | { kind: 'loaded'; files: string[] }
  | { kind: 'running'; url: string }
  | { kind: 'shown'; shown: Shown }
  | { kind: 'failed'; message: string };

/** The settings that belong to particular servers, such as their logins. They must not be applied to the local ones. */
export const SERVER_SETTING = /^(KAFKA_|REDIS_|INTENTGATE_(FOREIGN_)?KEYS)/;
