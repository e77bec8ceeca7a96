import { z } from 'zod';
import { VERSION } from '../../base/version.js';
import { OPERATIONS, type Operation } from './operations.js';
import { failure } from './schemas.js';

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const operation of OPERATIONS) {
    paths[operation.path] = { ...paths[operation.path], [operation.method]: describe(operation) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'kvsim decision API', version: VERSION },
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    security: [{ token: [] }, {}],
    paths,
  };
}

function describe({ name, path, summary, body, result }: Operation): object {
  const id = { name: 'id', in: 'path', required: true, schema: { type: 'string' } };
  const success = result
    ? { 200: { description: 'Done', content: json(result, 'output') } }
    : { 204: { description: 'Done' } };
  return {
    operationId: name,
    summary,
    parameters: path.includes('{id}') ? [id] : undefined,
    requestBody: body && { required: true, content: json(body, 'input') },
    responses: { ...success, default: { description: 'Refused', content: json(failure, 'input') } },
  };
}

function json(schema: z.ZodType, io: 'input' | 'output'): object {
  const { $schema: _, ...described } = z.toJSONSchema(schema, { io });
  // Answers may gain fields.
  if (io === 'output') delete described.additionalProperties;
  return { 'application/json': { schema: described } };
}
