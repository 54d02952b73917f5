import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { UsageError } from '../../src/core/errors.ts';
import { lazy } from '../../src/core/lazy.ts';
import { compiled, intentgate, type Command } from './processes.ts';

export interface Contender {
  name: string;
  /** The command that starts the contender, which reads its settings from the environment that `Trial` gives it. */
  command(): Command;
}

const jvm = (file: string) => compiled(`../peers/jvm/${file}`);

const classPath = lazy(() => {
  const listing = compiled('jvm/classpath.txt');
  try {
    execFileSync('mvn', [
      '-q',
      '-B',
      '-f',
      jvm('pom.xml'),
      'dependency:build-classpath',
      `-Dmdep.outputFile=${listing}`,
    ]);
    const jars = readFileSync(listing, 'utf8').trim();
    execFileSync('javac', ['-cp', jars, '-d', compiled('jvm'), jvm('Peer.java')]);
    return `${compiled('jvm')}:${jars}`;
  } catch (cause) {
    throw new UsageError('Parallel Consumer could not be built. It needs Maven and a JDK, 17 or later.', { cause });
  }
});

export const OURS: Contender = {
  name: 'intentgate',
  command: () => intentgate('run', compiled('bench/harness/pipeline.js')),
};

export const HAND_WRITTEN: Contender = {
  name: 'hand-written loop',
  command: () => [process.execPath, compiled('bench/peers/hand-written.js')],
};

export const PARALLEL_CONSUMER: Contender = {
  name: 'Parallel Consumer',
  // Use only the JVM's quick compiler. On few cores, the optimising one would compete for CPU throughout the run.
  command: () => ['java', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Xms512m', '-cp', classPath(), 'Peer'],
};

export const PEERS = [HAND_WRITTEN, PARALLEL_CONSUMER];
